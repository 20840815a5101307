"""Finds the git working tree that a directory is in. Only its history takes the git program."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

_LONGEST_POINTER = 8192


def is_own(path: Path) -> bool:
    """Whether this user owns it and, if it is a link, what it leads to."""
    return not hasattr(os, "geteuid") or path.lstat().st_uid == path.stat().st_uid == os.geteuid()


def _first_line(path: Path) -> str:
    """One of git's one-line files, or nothing."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(_LONGEST_POINTER)).rstrip("\r\n")
    except OSError:
        return ""


@dataclass(frozen=True)
class Tree:
    """A clone, a linked worktree or a submodule."""

    top: Path
    git_directory: Path
    common_directory: Path
    """What all worktrees of the repository share."""

    @classmethod
    def containing(cls, directory: Path) -> "Tree | None":
        """A home directory that is a repository holds dotfiles, and does not make one project of all that is in it."""
        for top in (directory, *directory.parents):
            if git_directory := _git_directory(top):
                if top == Path(os.path.expanduser("~")).resolve():  # noqa: PTH111  (pathlib raises if there is no home)
                    return None
                return cls(top, git_directory, (git_directory / _first_line(git_directory / "commondir")).resolve())
        return None

    @property
    def name(self) -> str:
        """The repository's, which is the same in each of its worktrees."""
        common = self.common_directory
        return common.parent.name if common.name.startswith(".") else common.name.removesuffix(".git")

    @property
    def is_cut_off(self) -> bool:
        """Its repository is no longer where its .git file says."""
        return not os.access(self.git_directory, os.F_OK)

    @property
    def shallow_commits(self) -> list[str]:
        """Some of the commits at which a shallow clone's history stops."""
        return _first_line(self.common_directory / "shallow").split()[:10]

    def history(self) -> list[str]:
        """The commits along the first parents of its branches, newest first. Empty if they can't all be told."""
        if self.shallow_commits:
            return []
        return self._commits("--first-parent", "--date-order", "--branches", "--remotes=origin", "HEAD")

    def has_any_commit(self, commits: list[str]) -> bool:
        return bool(commits and self._commits("--no-walk", "--end-of-options", *commits))

    def _commits(self, *arguments: str) -> list[str]:
        try:
            if not is_own(self.common_directory):  # as git itself refuses to obey another user's configuration
                return []
            done = subprocess.run(
                ["git", "--no-replace-objects", "rev-list", "--ignore-missing", *arguments, "--"],
                # Inside a git hook, the environment names the hook's repository.
                env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
                | {"GIT_DIR": str(self.git_directory)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        except (OSError, subprocess.CalledProcessError):
            return []
        return done.stdout.decode().split()


def _git_directory(top: Path) -> Path | None:
    if os.access(top / ".git" / "HEAD", os.F_OK):
        return (top / ".git").resolve()
    pointer = _first_line(top / ".git")
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return None
    named = (top / pointer.removeprefix("gitdir: ")).resolve()
    # A worktree inside its repository moves with it, and still names the old place.
    nested = (above / ".git" / "worktrees" / named.name for above in top.parents)
    return next((place for place in (named, *nested) if os.access(place, os.F_OK)), named)
