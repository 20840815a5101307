"""--config, from here and there."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from support.programs import worker
from support.repositories import clone, git, repository, settings_in, worktree
from support.store import finish, job
from taskloom import InvalidInputError, Orchestrator

FILE = 'handlers = ["h.py"]\n[commands.test]\nargv = ["true"]\n'
WHERE = "import os\nfrom taskloom import handler\n\n@handler\ndef where():\n    return [os.getcwd(), __file__]\n"


def test_a_client_started_elsewhere_uses_the_named_files_project(monkeypatch):
    top = repository("shop", {"taskloom.toml": FILE})
    own = settings_in(top)
    monkeypatch.setenv("TASKLOOM_CONFIG", str(top / "taskloom.toml"))
    for elsewhere in (".", repository("other", {"taskloom.toml": FILE})):
        found = settings_in(elsewhere)
        assert (found.model_dump(), found.checkout, found.directory) == (own.model_dump(), own.checkout, top)


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize("kind", ["worktree", "nested worktree", "clone", "shallow clone"])
def test_a_client_in_another_checkout_gets_its_own(kind, is_committed):
    top = repository("shop", {"app/h.py": ""} | ({"app/taskloom.toml": FILE} if is_committed else {}))
    git(top, "commit", "-q", "--allow-empty", "-m", "Second")
    if kind.endswith("clone"):
        other = clone(top, "other", *["--depth=1"] * (kind == "shallow clone"))
    else:
        other = worktree(top, "other" if kind == "worktree" else top / "other")
    named = top / "app/taskloom.toml"
    named.write_text(f'user = "named"\n{FILE}[limits.test]\n')
    found = settings_in(other, named)
    assert found.directory == other / "app" == Path(found.commands["test"].cwd) == Path(found.handlers[0]).parent
    assert bool(found.limits) != is_committed
    assert found.checkout.tree == settings_in(other).checkout.tree
    assert settings_in(other, named, handlers=[str(top / "app/h.py")]).handlers == [str(other / "app/h.py")]
    assert settings_in(other, named, as_named=True).checkout == settings_in(top / "app").checkout


def test_a_named_file_follows_its_repositorys_moves_and_is_never_guessed():
    top = repository("shop", {"app/taskloom.toml": FILE})
    named, before = top / "app/taskloom.toml", settings_in(top / "app")
    worktree(top, top / "nested")
    for name in ("moved", "moved-again"):
        top = top.rename(top.with_name(name))
        for _ in range(2):  # before and after the move has been noted
            found = settings_in(top, named)
            assert (found.directory, found.workspace) == (top / "app", before.workspace)
    assert settings_in(top / "nested", named).directory == top / "nested/app"
    shutil.copytree(top, "copy")
    for elsewhere in (".", "copy", repository("other", {"app/taskloom.toml": FILE}) / "app"):
        with pytest.raises(InvalidInputError, match="has moved, run `taskloom init`"):
            settings_in(elsewhere, named)


def test_a_file_linked_into_a_worktree_is_the_worktrees():
    top = repository("shop")
    (top / "taskloom.toml").write_text(FILE)
    other = worktree(top, "other")
    (other / "taskloom.toml").symlink_to(top / "taskloom.toml")
    for found in (settings_in(other), settings_in(".", other / "taskloom.toml")):
        assert found.directory == other == Path(found.commands["test"].cwd)


@pytest.mark.parametrize("start", ["another checkout", "a subdirectory"])
def test_a_workers_functions_run_in_its_projects_directory(start):
    top = repository("shop", {"taskloom.toml": 'handlers = ["places"]', "places.py": WHERE, "src/a": ""})
    here, flags = top / "src", []
    if start == "another checkout":
        here, flags = worktree(top, "other"), ["--config", top / "taskloom.toml"]
    with chdir(top), Orchestrator.connect() as tasks, chdir(here), worker(*flags, handlers=None):
        assert finish(tasks, job("where"))[0].result == [str(top), str(top / "places.py")]
