"""Notices that a project's taskloom.toml, or a file that its handlers were made from, was edited after it was read."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source, source_from_cache
from pathlib import Path
from typing import Any

from taskloom_core.projects.git import Tree
from taskloom_core.projects.settings import SCRIPT_SUFFIXES, McpServer
from taskloom_workers.handlers.checkout_imports import is_installed, is_ours

Stamp = list[int] | None

_REST = 100  # between looks, as a multiple of what one took, so that a busy worker loses 1% to them
_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGED_ARGUMENTS = {"os.rename": 2, "os.remove": 1, "os.truncate": 1}  # how many of an audit event's are such files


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


def _absolute(*paths: object) -> list[str]:
    """An audit event may give a descriptor in place of a path."""
    return [os.path.abspath(os.fsdecode(one)) for one in paths if isinstance(one, str | bytes | os.PathLike)]  # noqa: PTH100


class Edits:
    def __init__(self, directory: Path) -> None:
        self.stamps: dict[str, Stamp] = {}
        tree = Tree.containing(directory)
        self._top = (tree.top if tree else directory).resolve()
        self._modules: set[str] = set()
        self._data: set[str] = set()  # those of `stamps` that were only read, and not run
        self._written: set[str] | None = None  # None once the handlers have loaded
        self._next_look = 0.0

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Watch the project's files that are read meanwhile, and its Python files that are loaded from now on."""
        self._written = set()
        sys.addaudithook(self._hear)
        yield
        self._written = None
        # A program that the import ran may have written one. It would do so at each load, and no task would ever start.
        self.stamps |= {file: stamp(file) for file in self._data.copy()}
        self.note_imports()

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" and event not in _CHANGED_ARGUMENTS:
            return
        with suppress(OSError, ValueError, RuntimeError):  # an error here would take the place of the handler's own
            if event != "open" or args[2] & _WRITING:
                self._note_writing(_absolute(*args[: _CHANGED_ARGUMENTS.get(event, 1)]))
            elif isinstance(args[0], str) and args[0].endswith(".pyc"):  # Python tries this first, even if it is absent
                self._watch_if_in_project(*_absolute(source_from_cache(args[0])))
            elif self._written is not None:
                for file in set(_absolute(args[0])) - self._written - self.stamps.keys():
                    if self._watch_if_in_project(file):
                        self._data.add(file)

    def _note_writing(self, files: list[str]) -> None:
        """What handlers write themselves, such as a log or a cache, is no edit."""
        if self._written is not None:
            self._written.update(files)
        for file in self._data.intersection(files):
            self._data.discard(file)
            self.stamps.pop(file, None)

    def _watch_if_in_project(self, file: str) -> bool:
        path = Path(file).parent.resolve() / Path(file).name
        if not path.is_relative_to(self._top) or is_installed(path) or ".git" in path.parts:
            return False
        if file.startswith(("/proc/", "/sys/")) or (path.exists() and not path.is_file()):
            return False
        self.stamps.setdefault(file, stamp(file))
        return True

    def watch(self, file: Path | None, when_read: Stamp) -> None:
        if file:
            self.stamps[str(file)] = when_read

    def watch_scripts(self, server: McpServer) -> None:
        """Its other arguments may name files that it writes, such as a database."""
        for word in [server.command, *server.args] if server.command else ():
            script = Path(server.cwd, word.partition(":")[0])  # as in "server.py:app"
            if script.suffix in SCRIPT_SUFFIXES or (word == server.command and "/" in word):
                with suppress(OSError):  # it only looked like a path
                    self._watch_if_in_project(*_absolute(script))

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
        edited = first_edited(self.stamps.copy())  # handlers' threads add to it
        self._next_look = began + min((time.monotonic() - began) * _REST, 0.1)
        return edited
