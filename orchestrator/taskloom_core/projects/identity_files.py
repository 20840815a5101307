"""Lasting identities for repositories and their trees, which follow a move and are not passed on to a copy.

Each is a small file in the git directory. Where that can't be used, a spare in the data directory stands in for it.
"""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from taskloom_core.model.errors import StoreError
from taskloom_core.projects.git import Tree, is_own

_REPOSITORY_FILE, _TREE_FILE = "taskloom-repository.json", "taskloom-tree.json"
# A young repository's first commit is often amended, and its history is quick to read again.
_YOUNG_COMMITS = 1000
_FORMER_PATHS_KEPT = 10


class Mark(NamedTuple):
    id: str
    name: str  # the repository's, when it was marked
    path: str
    device: int
    inode: int
    first_commit: str | None = None
    recheck_unless: int | None = None  # the value of `_last_commit_time` for which `first_commit` holds, if young
    former_paths: Sequence[str] = ()  # the latest places that it was moved from


_BLANK = Mark("", "", "", 0, 0)


def _read(file: Path | None) -> Mark | None:
    try:
        return Mark(**json.loads(file.read_bytes())) if file and is_own(file.parent) else None
    except (OSError, ValueError, TypeError):
        return None


def _write(file: Path, mark: Mark) -> None:
    draft = file.with_suffix(f".{secrets.token_hex(4)}")
    try:
        with draft.open("x") as output:
            json.dump(mark._asdict(), output)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    import fcntl  # absent on Windows

    with ExitStack() as stack:
        with suppress(OSError):  # some network file systems can't lock a directory
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


@dataclass
class _Marked:
    """A directory, and where its mark is kept."""

    directory: Path
    name: str
    file: Path
    file_of: Callable[[Path], Path | None]  # the same for another directory
    birthmark: Path  # a file that git writes once, which tells this directory from an earlier one with its inode
    data_directory: Path
    copies_share_file: bool = False

    def __post_init__(self) -> None:
        self._found = found = self.directory.stat()
        self._spare = self.data_directory / "marks" / f"{found.st_ino}-{_modified(self.birthmark)}-{self.file.name}"

    def mark(self, update: Callable[[Mark], Mark] = lambda mark: mark) -> Mark:
        """Its own, made if need be and kept up to date."""
        stored = self._stored()
        mark = stored or _BLANK._replace(id=secrets.token_hex(8), name=self.name)
        if stored and stored.path != str(self.directory):
            mark = mark._replace(former_paths=[*stored.former_paths, stored.path][-_FORMER_PATHS_KEPT:])
        mark = update(mark._replace(path=str(self.directory), device=self._found.st_dev, inode=self._found.st_ino))
        if mark == stored:
            return mark
        with _locked(self.file.parent):
            if (latest := self._stored()) and latest.id != mark.id:  # another process marked it first
                return latest
            self._store(mark, is_new=not latest)
            if latest and latest.path != mark.path:
                self._keep_in_data_directory(self._forwarding_file(mark), mark)
        return mark

    def _stored(self) -> Mark | None:
        if spare := _read(self._spare):
            return spare
        mark = _read(self.file)
        return mark if mark and not self._is_copy(mark) else None

    def _forwarding_file(self, mark: Mark) -> Path:
        """Where the mark last moved to, so that a copy on another device can't pass for the moved directory too."""
        return self._spare.with_name(f"moved-{mark.id}.json")

    def _is_copy(self, mark: Mark) -> bool:
        """Whether the mark came here with a copy of the directory that it was made for."""
        if mark.path == str(self.directory):
            return False  # even with a new inode: it was restored, or the file system keeps none
        for claim in filter(None, (mark, _read(self._forwarding_file(mark)))):
            with suppress(OSError):
                holder = _read(self.file_of(Path(claim.path)))
                if holder and holder.id == mark.id and not self.directory.samefile(claim.path):
                    return True
        # A move keeps the inode, unless it is to another device.
        return mark.device == self._found.st_dev and mark.inode != self._found.st_ino

    def _store(self, mark: Mark, is_new: bool) -> None:
        with suppress(OSError):
            is_taken = is_new and self.copies_share_file and _read(self.file)
            if is_own(self.file.parent) and not is_taken and not os.access(self._spare, os.F_OK):
                return _write(self.file, mark)
        return self._keep_in_data_directory(self._spare, mark)

    def _keep_in_data_directory(self, file: Path, mark: Mark) -> None:
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(file, mark)
        except OSError as error:
            raise StoreError(
                f"Can't keep data in {self.data_directory}: {error.strerror}. Set TASKLOOM_DATA_DIR."
            ) from None


def _last_commit_time(tree: Tree) -> int:
    common = tree.common_directory
    return max(_modified(common / part) for part in ("logs/HEAD", "refs/heads", "reftable", "packed-refs"))


def _with_first_commit(tree: Tree, mark: Mark) -> Mark:
    now = _last_commit_time(tree)
    if (mark.first_commit and mark.recheck_unless in (None, now)) or not (history := tree.history()):
        return mark
    return mark._replace(first_commit=history[-1], recheck_unless=now if len(history) < _YOUNG_COMMITS else None)


def first_commit(tree: Tree) -> str | None:
    """What a repository has in common with its clones. This marks nothing."""
    return _with_first_commit(tree, _read(tree.common_directory / _REPOSITORY_FILE) or _BLANK).first_commit


def of_repository(tree: Tree, data_directory: Path) -> Mark:
    """The same for all its worktrees, and not for a clone."""
    common = tree.common_directory
    marked = _Marked(
        common,
        tree.name,
        common / _REPOSITORY_FILE,
        lambda other: other / _REPOSITORY_FILE,
        common / "description",
        data_directory,
    )
    return marked.mark(lambda mark: _with_first_commit(tree, mark))


def _tree_file(top: Path) -> Path | None:
    tree = Tree.containing(top)
    return tree.git_directory / _TREE_FILE if tree and tree.top == top else None


def former_places(tree: Tree) -> list[Path]:
    """Where this very directory, and not one that it is a copy of, has been. This marks nothing."""
    mark, found = _read(tree.git_directory / _TREE_FILE), tree.top.stat()
    if not mark or (mark.device, mark.inode) != (found.st_dev, found.st_ino):
        return []
    return [Path(path) for path in (mark.path, *reversed(mark.former_paths)) if path != str(tree.top)]


def of_tree(tree: Tree, data_directory: Path) -> Mark:
    pointer = tree.top / ".git"
    is_linked = pointer.is_file()
    return _Marked(
        tree.top,
        tree.name,
        tree.git_directory / _TREE_FILE,
        _tree_file,
        pointer if is_linked else pointer / "description",
        data_directory,
        copies_share_file=is_linked or pointer.is_symlink(),
    ).mark()
