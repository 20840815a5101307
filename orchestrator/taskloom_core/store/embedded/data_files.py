"""The embedded server's files: telling when they have been replaced, and what to do when they are damaged."""

import mmap
import os
import shlex
import shutil
import time
from pathlib import Path

_LOGS = "appendonlydir"
MANIFEST = f"{_LOGS}/appendonly.aof.manifest"
# Nothing writes to these while a server runs, so they change only if someone removes or restores files.
_WITNESSES = ("lock", f"{_LOGS}/witness")
_STILL_SECONDS = 2
SEAL_START = "taskloom-"


def witnesses(home: Path) -> list[str]:
    return [str(home / name) for name in _WITNESSES]


def seal(paths: list[str]) -> str:
    """A text that differs once one of the witnesses has been removed, replaced or written over."""
    text = SEAL_START
    for path in paths:
        try:
            found = os.stat(path)  # noqa: PTH116 (this runs before every call)
            text += f"{found.st_ino}.{found.st_ctime_ns}-"
        except OSError:
            text += "absent-"
    return text


def renew_seal(home: Path) -> str:
    """For a server that is about to start on these files."""
    (home / _LOGS).mkdir(exist_ok=True)
    for name in _WITNESSES:
        (home / name).touch()
    (home / "seal").write_text(text := seal(witnesses(home)))
    return text


def are_settled(home: Path) -> bool:
    """Whether there is a store here, and no sign that someone is still copying it in."""
    try:
        if not (home / MANIFEST).exists():
            return False
        if (home / "seal").exists() and (home / "seal").read_text() == seal(witnesses(home)):
            return True
        changes = [path.lstat().st_ctime for path in (home / _LOGS, *(home / _LOGS).iterdir())]
    except FileNotFoundError:
        return False
    return all(abs(time.time() - changed) > _STILL_SECONDS for changed in changes)


def cut_zeros(home: Path) -> None:
    """A power cut can leave zeros in place of a write that was never synced, and so never acknowledged."""
    entries = (home / MANIFEST).read_text(errors="replace").splitlines() if (home / MANIFEST).exists() else []
    names = [entry.split()[1] for entry in entries if entry.startswith("file ") and " type i" in entry]
    if not names or not (log := home / _LOGS / names[-1]).exists() or not log.stat().st_size:
        return
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[-1] != 0:
            return
        end = content.rfind(b"\n") + 1  # every whole command ends a line, and the server drops half of one
    shutil.copyfile(log, home / f"damaged-{time.time_ns()}-{log.name}")
    os.truncate(log, end)


def advice_for_damage(home: Path, binary: str) -> str:
    # Redis and Valkey are their own checker when they are called by this name.
    checker = home / "redis-check-aof"
    checker.unlink(missing_ok=True)
    checker.symlink_to(binary)
    keep = shlex.join(["cp", "-R", str(home / _LOGS), str(home / f"damaged-{time.time_ns()}")])
    fix = shlex.join([str(checker), "--fix", str(home / MANIFEST)])
    return (
        f"Its data is damaged. Put a backup in place of {home}, or move that directory away to start empty. "
        "Or keep a copy and drop every write from the damage on with this command, followed by taskloom doctor "
        f"--repair: {keep} && {fix}"
    )
