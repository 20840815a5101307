"""The working copy that a process submits work from, or runs it in."""

from pydantic import BaseModel, ConfigDict


class Checkout(BaseModel):
    """One project in one working tree of a git repository."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    """Lower-case letters and digits. It differs between trees, and between projects that share a tree."""
    tree: str
    """The same for every project in one worktree or clone, also after that is moved."""
    repository: str | None
    """The same for all worktrees and clones of a repository. None if that can't be told, so it may be any."""
    path: str
    """The project's directory."""
