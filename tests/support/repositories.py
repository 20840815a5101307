import os
import subprocess
from contextlib import chdir
from pathlib import Path

from taskloom_core.projects.settings import Settings


def git(directory, *arguments):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "protocol.file.allow=always"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=directory, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).strip()


def repository(path, files=None):
    """A repository with one commit of these files, which no other has."""
    top = Path(path).absolute()
    top.mkdir(parents=True)
    for name, text in (files or {}).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    git(top, "init", "-q")
    git(top, "add", ".")
    git(top, "commit", "-q", "--allow-empty", "-m", os.urandom(8).hex())
    return top


def worktree(top, path):
    git(top, "worktree", "add", "-q", "--detach", Path(path).absolute())
    return Path(path).absolute()


def clone(top, path, *flags):
    git(".", "clone", "-q", *flags, top.as_uri(), path)
    return Path(path).absolute()


def settings_in(directory, config=None, **flags):
    with chdir(directory):
        return Settings.load(config, **flags)
