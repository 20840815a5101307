"""Notices that a project's taskloom.toml, or code that its handlers have imported, was edited after it was read."""

import os
import sys
import time
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

from taskloom_workers.handlers.checkout_imports import is_installed, is_ours

Stamp = list[int] | None

_REST = 100  # between looks, as a multiple of what one took, so that a busy worker loses 1% to them


def stamp(file: str | Path | None) -> Stamp:
    try:
        found = os.stat(file) if file else None  # noqa: PTH116  (pathlib takes three times as long)
    except OSError:
        return None
    return [found.st_mtime_ns, found.st_size, found.st_ino] if found else None


def first_edited(stamps: dict[str, Stamp]) -> str | None:
    edited = [file for file, known in stamps.items() if stamp(file) != known]
    # Python takes its compiled copy of a file that has the same size, and was changed within the same second.
    for file in (file for file in edited if file.endswith(".py")):
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()
    return next(iter(edited), None)


class Edits:
    def __init__(self, file: Path | None, when_read: Stamp) -> None:
        self.stamps: dict[str, Stamp] = {str(file): when_read} if file else {}
        self._modules: set[str] = set()
        self._next_look = 0.0
        self.note_imports()

    def note_imports(self) -> None:
        """A handler may import more as it runs."""
        if len(sys.modules) == len(self._modules):
            return
        modules = sys.modules.copy()
        for name in modules.keys() - self._modules:
            spec = getattr(modules[name], "__dict__", {}).get("__spec__")
            if spec and spec.has_location and not (is_ours(name) or is_installed(Path(spec.origin))):
                self.stamps.setdefault(spec.origin, stamp(spec.origin))
        self._modules = set(modules)

    def edited_file(self) -> str | None:
        self.note_imports()
        if (began := time.monotonic()) < self._next_look:
            return None
        edited = first_edited(self.stamps)
        self._next_look = began + min((time.monotonic() - began) * _REST, 0.1)
        return edited
