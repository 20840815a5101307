"""Which project a process belongs to: its taskloom.toml, its checkout and its repository's own workspace."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from taskloom_core.model.errors import InvalidInputError, NotFoundError
from taskloom_core.projects import identity_files
from taskloom_core.projects.checkout import Checkout
from taskloom_core.projects.git import Tree, is_own

FILE_NAME = "taskloom.toml"
DEFAULT_WORKSPACE = "default"


def _digest(*parts: str | Path) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, parts))).hexdigest()


def workspace_name(label: str, suffix: str) -> str:
    """A valid name that recalls a directory's."""
    letters = "".join(char for char in unicodedata.normalize("NFKD", label) if not unicodedata.combining(char))
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', letters)[:40].strip('-_') or 'project'}-{suffix}"


def is_repositorys_own(workspace: str) -> bool:
    """Whether `Project.own_workspace` made this name."""
    return bool(re.search(r"-git-[0-9a-f]{8}$", workspace))


@dataclass(frozen=True)
class Project:
    started_in: Path
    directory: Path
    tree: Tree | None
    file: Path | None
    anchor: Path
    """Where the file's relative paths start."""
    other_checkout: Tree | None = None
    """The one whose file was named, if this project stands in for that."""
    started_in_another: bool = False
    """Whether the working directory is in another checkout, or another project of this one."""

    @property
    def relative_directory(self) -> Path:
        """From the top of its tree. Outside repositories it is absolute."""
        return self.directory.relative_to(self.tree.top) if self.tree else self.directory

    def checkout(self, data_directory: Path) -> Checkout:
        assert self.tree
        tree = identity_files.of_tree(self.tree, data_directory).id
        return Checkout(
            id=_digest(tree, self.relative_directory)[:16],
            tree=tree,
            repository=None
            if self.tree.is_cut_off
            else identity_files.of_repository(self.tree, data_directory).first_commit,
            path=os.fsencode(self.directory).decode(errors="replace"),
        )

    def own_workspace(self, data_directory: Path) -> str:
        """Its repository's."""
        assert self.tree
        if self.tree.is_cut_off:
            raise NotFoundError(
                f"Can't tell the workspace of {self.tree.top}: its repository is no longer at "
                f"{self.tree.git_directory}. Run `git worktree repair` in the repository, or set TASKLOOM_WORKSPACE."
            )
        mark = identity_files.of_repository(self.tree, data_directory)
        return workspace_name(mark.name, f"git-{mark.id[:8]}")

    def in_own_checkout(self, path: Path, *, from_any: bool) -> Path:
        """A path into the checkout whose file was named leads to the same place in this one.

        With `from_any`, so does a path into any other checkout of the repository.
        """
        real = path.parent.resolve() / path.name
        other = Tree.containing(real) if self.tree and (from_any or self.other_checkout) else None
        if not (self.tree and other):
            return path
        is_other = other == self.other_checkout or (from_any and are_checkouts_of_one_repository(self.tree, other))
        return self.tree.top / real.relative_to(other.top) if is_other else path

    def handlers_directory(self, are_from_file: bool) -> Path | None:
        """Where function handlers are imported and run, if the working directory won't do."""
        is_below_file = self.file and self.directory in self.started_in.parents
        is_outside = self.tree and Tree.containing(self.started_in) != self.tree
        return self.directory if self.started_in_another or (are_from_file and (is_below_file or is_outside)) else None


def _working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise NotFoundError("The working directory has been deleted. Change to one that exists.") from None


def _nearest_file(start: Path, tree: Tree | None) -> Path | None:
    for directory in (start, *start.parents):
        file = directory / FILE_NAME
        # The file names programs to run, so another user must not be able to plant one, as in /tmp.
        if os.access(file, os.F_OK) and (directory == start or (is_own(file) and is_own(directory))):
            return file
        if tree and directory == tree.top:
            break
    return None


def are_checkouts_of_one_repository(one: Tree, other: Tree) -> bool:
    if one.top == other.top:
        return False
    if one.common_directory == other.common_directory:
        return True
    if one.shallow_commits or other.shallow_commits:
        return one.has_any_commit(other.shallow_commits) or other.has_any_commit(one.shallow_commits)
    first = identity_files.first_commit(one)
    return first is not None and first == identity_files.first_commit(other)


def nearest(start: Path | None = None) -> Project:
    """The project of a directory, by default the working directory."""
    started_in = _working_directory()
    start = start or started_in
    tree = Tree.containing(start)
    if not (file := _nearest_file(start, tree)):
        directory = tree.top if tree else start
        return Project(started_in, directory, tree, None, directory)
    anchor = file.resolve().parent
    # An uncommitted file is often linked into each worktree.
    target = Tree.containing(anchor) if anchor != file.parent else None
    if tree and target and are_checkouts_of_one_repository(tree, target):
        return Project(started_in, file.parent, tree, file, file.parent, other_checkout=target)
    return Project(started_in, file.parent, tree, file, anchor)


def _after_move(missing: Path, started_in: Path) -> Path:
    """Where a named file is now, if it moved with the working directory's checkout or that one's repository."""
    here, wanted = Tree.containing(started_in), missing.parent.resolve() / missing.name
    for tree in filter(None, (here, here and Tree.containing(here.common_directory.parent))):
        for former in filter(wanted.is_relative_to, identity_files.former_places(tree)):
            if os.access(moved := tree.top / wanted.relative_to(former), os.F_OK):
                return moved
    nearest_file = _nearest_file(started_in, here)
    raise InvalidInputError(
        f"Can't read {missing}, which --config or TASKLOOM_CONFIG names: there is no such file. If its project has "
        "moved, run `taskloom init` there, and give your MCP client the configuration that it prints."
        + (f" The working directory's own file is {nearest_file}." if nearest_file else "")
    )


def _is_missing(file: Path) -> bool:
    try:
        file.stat()
    except OSError as error:  # any other trouble is reported when the file is read
        return isinstance(error, FileNotFoundError)
    return False


def named(file: Path, as_named: bool, workspace_in: Callable[[Path], object]) -> Project:
    """The project of a file that --config or TASKLOOM_CONFIG names."""
    started_in = _working_directory()
    file = _after_move(file, started_in) if _is_missing(file) else file
    link, real = file.parent.resolve() / file.name, file.resolve()
    if link != real and link.name == FILE_NAME and (linked := nearest(link.parent)).other_checkout:
        real = linked.directory / FILE_NAME
    directory = real.parent
    tree, here = Tree.containing(directory), Tree.containing(started_in)
    if not (tree and here):
        return Project(started_in, directory, tree, file, directory)
    copy, nearest_file = here.top / real.relative_to(tree.top), _nearest_file(started_in, here)
    is_in_another_project = nearest_file is not None and nearest_file.parent != copy.parent
    if tree == here:
        return Project(started_in, directory, tree, file, directory, started_in_another=is_in_another_project)

    has_copy = os.access(copy, os.F_OK)
    is_same_repository = are_checkouts_of_one_repository(here, tree)
    if (
        not is_same_repository
        and has_copy
        and not (identity_files.first_commit(here) and identity_files.first_commit(tree))
    ):
        # The histories can't be compared, but a committed file names its workspace.
        is_same_repository = workspace_in(copy) == (workspace_in(file) or False)
    if is_same_repository and not as_named:
        own_file = copy if has_copy else file
        return Project(started_in, copy.parent, here, own_file, copy.parent, tree, is_in_another_project)
    return Project(started_in, directory, tree, file, directory, started_in_another=is_same_repository)
