"""Keeps a copy of the embedded server's data from before its first migration, so that there is a way back."""

import logging
import os
import shlex
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import redis

from taskloom_core.model.errors import StoreError
from taskloom_core.store.embedded import data_files, embedded_server

log = logging.getLogger("taskloom.store")


def keep(connection: redis.Redis) -> None:
    """Copy the data if this is the embedded server, unless that has been done. Other processes wait for the copy."""
    home: Path | None = connection.connection_pool.connection_kwargs.get("home")
    if not home:
        return
    import fcntl  # absent on Windows

    unfinished = home.with_name(f"{home.name}-format-1-unfinished")
    try:
        # The note is among the live files, so it outlasts a copy that is deleted, and goes when a copy is put back.
        with (home / "format-1-copy.txt").open("a") as note:
            fcntl.flock(note, fcntl.LOCK_EX)
            if os.fstat(note.fileno()).st_size:
                return
            copy = home.with_name(f"{home.name}-format-1-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
            shutil.rmtree(unfinished, ignore_errors=True)
            try:
                _copy_logs(home, unfinished)
                unfinished.rename(copy)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
            _sync(home.parent)
            note.write((advice := _way_back(home, copy)) + "\n")
    except OSError as error:
        raise StoreError(
            f"Can't copy the data in {home} before upgrading its format, so nothing was changed: {error.strerror}. "
            f"Make room for a copy in {home.parent}, and try again."
        ) from None
    log.warning("%s", advice)


def _way_back(home: Path, copy: Path) -> str:
    swap = f"{shlex.join(['mv', str(home), f'{copy}-upgraded'])} && {shlex.join(['mv', str(copy), str(home)])}"
    return (
        f"Taskloom is upgrading its data to format 2, and has kept a copy of the old data in {copy}. Delete it when "
        "you no longer need it. To go back to it, stop your workers and gateways, run taskloom server stop, install "
        f"the older Taskloom, and run: {swap}"
    )


def _copy_logs(home: Path, copy: Path) -> None:
    """The server only appends to its logs, so what they hold at any moment is a store that it can load."""
    manifest, copied_manifest = home / data_files.MANIFEST, copy / data_files.MANIFEST
    with ExitStack() as opened:
        listing, logs = _open_logs(manifest, opened)
        size = sum(os.fstat(file.fileno()).st_size for file in logs)
        if embedded_server.spare_room(home) < size:  # the server would exit if the copy filled the disk
            raise OSError(0, f"the disk has too little room for {size / 1_048_576:.0f} MB more")
        copy.mkdir(mode=0o700)
        copied_manifest.parent.mkdir()
        for file in logs:
            with copied_manifest.with_name(Path(file.name).name).open("wb") as target:
                shutil.copyfileobj(file, target)
    copied_manifest.write_text(listing)
    for path in (*copied_manifest.parent.iterdir(), copied_manifest.parent, copy):
        _sync(path)


def _open_logs(manifest: Path, opened: ExitStack) -> tuple[str, list[BinaryIO]]:
    """The manifest's text and its files. A rewrite may delete those, but an open one can still be read."""
    while True:
        listing = manifest.read_text()
        # Those of type h are left from before a rewrite, and the server does not load them.
        entries = [entry for entry in listing.splitlines() if entry.startswith("file ") and " type h" not in entry]
        try:
            logs: list[BinaryIO] = [
                opened.enter_context(manifest.with_name(entry.split()[1]).open("rb")) for entry in entries
            ]
        except FileNotFoundError:
            if manifest.read_text() == listing:
                raise
        else:
            return "".join(f"{entry}\n" for entry in entries), logs


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
