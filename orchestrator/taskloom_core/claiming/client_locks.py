"""A file that a gateway keeps locked for as long as its process lives, beside the embedded server.

Unlike a key in Redis, it outlasts a restart of the server while the gateway is suspended, and ends at once with a kill.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_KEPT_SECONDS = 60  # by which time the client's key has expired too


def _folder(data_directory: Path) -> Path:
    return data_directory / "clients"


def is_held(data_directory: Path, client: str) -> bool | None:
    """None if there is no such file."""
    import fcntl  # absent on Windows, which has no embedded server

    try:
        with (_folder(data_directory) / client).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


@contextmanager
def hold(data_directory: Path, client: str) -> Iterator[None]:
    import fcntl

    (folder := _folder(data_directory)).mkdir(mode=0o700, exist_ok=True)
    for other in folder.iterdir():
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - _KEPT_SECONDS and is_held(data_directory, other.name) is False:
                other.unlink()
    descriptor = os.open(folder / client, os.O_CREAT | os.O_WRONLY, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        (folder / client).unlink(missing_ok=True)
        os.close(descriptor)
