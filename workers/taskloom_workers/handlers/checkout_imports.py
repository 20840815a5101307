"""Keeps handlers' imports in their own checkout, when a package was installed from another in editable mode."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from taskloom_core.projects.discovery import are_checkouts_of_one_repository
from taskloom_core.projects.git import Tree

_INSTALLED = {"site-packages", "dist-packages"}
_OURS = ("taskloom", "taskloom_core", "taskloom_mcp", "taskloom_workers")


def is_installed(path: Path) -> bool:
    """Whether it is part of Python or of an environment, which may lie inside a checkout."""
    return not _INSTALLED.isdisjoint(path.parts) or path.is_relative_to(_standard_library())


@cache
def _standard_library() -> Path:
    return Path(sys.base_prefix).resolve() / sys.platlibdir


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in _OURS


class _Redirection:
    """Goes first among Python's finders, since some tools install a finder of their own and not a path."""

    def __init__(self, own: Tree) -> None:
        self._own = own
        self._is_other_checkout = cache(lambda tree: are_checkouts_of_one_repository(own, tree))

    def counterpart(self, directory: str | Path) -> Path | None:
        """The same directory in this checkout, if this one is in another."""
        real = Path(directory).resolve()
        tree = None if is_installed(real) else Tree.containing(real)
        return self._own.top / real.relative_to(tree.top) if tree and self._is_other_checkout(tree) else None

    def find_spec(self, name: str, path: Sequence[str] | None = None, _target: object = None) -> ModuleSpec | None:
        if path is not None or is_ours(name):  # a submodule is found in its package
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if not (spec and spec.origin and spec.has_location):
            return spec
        directory = Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]
        if not (here := self.counterpart(directory)):
            return spec
        if not (own_spec := PathFinder.find_spec(name, [str(here)])):
            raise ModuleNotFoundError(f"{name} is in another checkout, at {directory}, and not in {here}", name=name)
        return own_spec


def _editable_roots(programs: Iterable[str]) -> Iterator[str]:
    """What the virtual environments of some programs, and the active one, add to Python's path."""
    homes = {Path(found).absolute().parents[1] for program in programs if (found := shutil.which(program))}
    for home in homes | {Path(os.environ.get("VIRTUAL_ENV", sys.prefix))}:
        for file in home.glob("lib/python*/site-packages/*.pth") if (home / "pyvenv.cfg").exists() else ():
            yield from (line for line in os.fsdecode(file.read_bytes()).splitlines() if line.startswith("/"))


def keep_in(directory: Path, programs: Iterable[str]) -> None:
    """For this process, and for any Python that it starts."""
    if not (tree := Tree.containing(directory)):
        return
    redirection = _Redirection(tree)
    # The path is also what `multiprocessing` hands to the processes that it spawns. Taskloom itself must stay the same.
    ours = {Path(file).parents[1] for name in _OURS if (file := getattr(sys.modules.get(name), "__file__", None))}
    moved = {entry: here for entry in sys.path if (here := redirection.counterpart(entry))}
    sys.path[:] = [entry if Path(entry) in ours else str(moved.get(entry, entry)) for entry in sys.path]
    sys.meta_path.insert(0, redirection)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    roots = (root for root in (*moved, *_editable_roots(programs)) if Path(root) not in ours)
    wanted = [
        *(redirection.counterpart(entry) or entry for entry in given if entry),
        *map(redirection.counterpart, roots),
    ]
    if any(isinstance(entry, Path) for entry in wanted):
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(str(entry) for entry in wanted if entry))
