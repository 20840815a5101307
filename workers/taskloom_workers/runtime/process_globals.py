"""Keeps one attempt from spoiling, for the others in its process, the working directory and the standard streams."""

import io
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from taskloom_workers.handlers.outcomes import PermanentError
from taskloom_workers.runtime import forks, started_work

_STREAMS = {"stdout": 1, "stderr": 2}


class _LastingFile(io.FileIO):
    def close(self) -> None:
        """A script may close its standard output, but here others still print to it."""


class ProcessGlobals:
    """Make it before handlers' modules load, which may keep the streams, or import `chdir` by name."""

    def __init__(self) -> None:
        for name, descriptor in _STREAMS.items():
            given, file = getattr(sys, name), _LastingFile(descriptor, "w", closefd=False)
            setattr(sys, name, io.TextIOWrapper(file, given.encoding, given.errors, write_through=True))
        self._streams, self._directory = (sys.stdout, sys.stderr), Path.cwd()
        self._is_shared = self._has_moved = False
        self._change_directory = os.chdir
        os.chdir, os.fchdir = self._guarded(os.chdir), self._guarded(os.fchdir)  # type: ignore[assignment]

    def _guarded(self, change: Callable[[Any], None]) -> Callable[[Any], None]:
        @wraps(change)
        def guarded(path: Any) -> None:
            if started_work.current_owner() and not forks.is_fork:
                if self._is_shared and not os.path.samestat(os.stat(path), Path().stat()):  # noqa: PTH116
                    raise PermanentError(
                        "It changes the working directory, which would move every other task in its process too. "
                        "Mark it with @handler(process=True), or use absolute paths and subprocess's cwd."
                    )
                self._has_moved = True
            change(path)

        return guarded

    def settle(self, slots: int) -> None:
        """Take things as the modules have left them."""
        self._streams, self._directory, self._is_shared = (sys.stdout, sys.stderr), Path.cwd(), slots > 1

    def mend(self, is_idle: bool) -> None:
        """A running attempt may have redirected a stream, so then only a closed one is put back."""
        if (sys.stdout, sys.stderr) != self._streams:
            for name, stream in zip(_STREAMS, self._streams, strict=True):
                if is_idle or getattr(getattr(sys, name), "closed", False):
                    setattr(sys, name, stream)
        if self._has_moved and is_idle:
            self._has_moved = False
            self._change_directory(self._directory)
