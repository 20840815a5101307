"""Kills the process groups that a process leaves behind, however that process ends.

It is a small process of its own, which reads "+GROUP" and "-GROUP" lines until its input closes.
A group is its id, or the path of a file that holds that. Each leads a session, and goes with all of that, since a shell
or `timeout` makes further groups in it.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_watched: set[str] = set()


def _others_in_session(session: int) -> set[int]:
    import psutil

    found = set()
    for pid in psutil.pids():
        with suppress(OSError):
            if os.getsid(pid) == session and os.getpgid(pid) != session:
                found.add(pid)
    return found


def kill_group(group: int, number: int = signal.SIGKILL) -> None:
    """With the rest of its session. That goes first, since the group may be the caller's own."""
    signalled: set[int] = set()
    while others := _others_in_session(group) - signalled:  # one may have forked meanwhile
        for pid in others:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
        signalled |= others
        if number != signal.SIGKILL:
            break
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def kill_descendants(pid: int, *, and_itself: bool = False) -> None:
    """Whatever their groups. A reaper among them is left to do its work."""
    import psutil  # not at the top, since the reaper's own process is smaller without it

    with suppress(psutil.Error):
        top = psutil.Process(pid)
        for member in [top] * and_itself + top.children(recursive=True):
            with suppress(psutil.Error):
                if __file__ not in member.cmdline():
                    member.kill()


@cache
def _reaper(_owner: int) -> "subprocess.Popen[bytes]":
    import psutil

    command = [sys.executable, "-I", "-S", __file__, str(Path(psutil.__file__).parents[1])]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
    )


def _send(line: str) -> None:
    if pipe := _reaper(os.getpid()).stdin:
        with suppress(BrokenPipeError):
            pipe.write(line.encode())


def descriptor() -> int:
    """The reaper acts once every copy of this has been closed."""
    pipe = _reaper(os.getpid()).stdin
    assert pipe
    return pipe.fileno()


def is_ours(group: int) -> bool:
    """Whether the worker started the group, for a command, an MCP server or the reaper."""
    return group == _reaper(os.getpid()).pid or group in map(_group_id, _watched.copy())


def _group_id(group: str) -> int | None:
    with suppress(OSError, ValueError):
        return int(group if group.isdecimal() else Path(group).read_text())
    return None


def watch(group: int | str) -> None:
    _watched.add(str(group))
    _send(f"+{group}\n")


def forget(group: int | str) -> None:
    _watched.discard(str(group))
    _send(f"-{group}\n")


def set_watched(group: int, *, is_watched: bool) -> None:
    """For a group that a handler made, and so is not the worker's own."""
    _send(f"{'+' if is_watched else '-'}{group}\n")


def _reap() -> None:
    groups: set[str] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(line[1:-1])
    sys.path.append(sys.argv[1])  # where psutil is
    for group in groups:
        if number := _group_id(group):
            kill_group(number)
        if not group.isdecimal():
            Path(group).unlink(missing_ok=True)


if __name__ == "__main__":
    _reap()
