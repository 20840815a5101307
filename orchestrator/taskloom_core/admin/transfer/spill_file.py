"""Keeps the bulk of an export on disk, so that memory holds only where each part of it is."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from taskloom_core.model.errors import StoreError


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Can't write a temporary file: {error.strerror}. Set TMPDIR to a folder with room for the whole export."
        ) from None


class Shelf:
    """Lines in a temporary file. That has no name, so it goes when the shelf or the process does."""

    def __init__(self) -> None:
        with _explained():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.raw.close)  # what could not be written is no longer wanted

    def put(self, line: bytes) -> int:
        """Returns the key with which to get it back."""
        key = self._size
        with _explained():
            self._file.seek(key)
            self._size += self._file.write(line + b"\n")
            self._file.flush()
        return key

    def get(self, key: int) -> bytes:
        self._file.seek(key)
        return self._file.readline()
