"""Which workspace and checkout a directory has."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.repositories import clone, git, repository, settings_in, worktree
from taskloom import InvalidInputError, NotFoundError
from taskloom_core.projects import discovery, identity_files
from taskloom_core.projects.git import Tree
from taskloom_core.projects.settings import Settings


def identity(directory):
    settings = settings_in(directory)
    return settings.workspace, settings.checkout.id, settings.checkout.tree


def disown(monkeypatch, path):
    """Make a path seem another user's, which only root could really do."""
    for module in ("git", "identity_files", "discovery"):
        monkeypatch.setattr(f"taskloom_core.projects.{module}.is_own", lambda asked: asked != path)


def test_subdirectories_and_worktrees_share_a_workspace_and_only_subdirectories_a_checkout():
    top = repository("shop", {"src/a.py": ""})
    Path("link").symlink_to(top / "src")
    assert identity(top) == identity(top / "src") == identity("link")
    found = [settings_in(one) for one in (top, worktree(top, "beside"), worktree(top, top / "nested"))]
    assert len({one.workspace for one in found}) == 1
    assert len({one.checkout.id for one in found}) == len({one.checkout.tree for one in found}) == 3
    assert {one.checkout.repository for one in found} == {git(top, "rev-parse", "HEAD")}
    assert re.fullmatch("[a-z0-9]{16}", found[0].checkout.id)
    assert settings_in(top / "src").directory == top == Path(found[0].checkout.path)
    assert git(top, "status", "--short") == "?? nested/"


def test_a_move_keeps_the_identity_and_no_copy_clone_or_namesake_gets_it():
    top = repository("shop")
    original = identity(top)
    shutil.copytree(top, "copy/shop")
    others = [identity("copy/shop"), identity(clone(top, "clone/shop"))]
    top.rename("moved")
    shutil.copytree("moved", "copied-before-any-use")
    others += [identity("copied-before-any-use"), identity(repository("shop"))]
    assert identity("moved") == original
    assert identity("copy/shop") == others[0]
    assert [len(set(column)) for column in zip(original, *others, strict=True)] == [5, 5, 5]


def test_a_move_to_another_device_keeps_the_identity_and_a_copy_there_does_not():
    top = repository("shop")
    original = identity(top)
    for file in top.glob(".git/taskloom-*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"device": -1}))
    shutil.copytree(top, "copy")
    shutil.copytree(top, "moved")
    shutil.copytree(top, "unused-copy")
    assert not set(identity("copy")) & set(original)
    shutil.rmtree(top)
    assert identity("moved") == original
    assert not set(identity("unused-copy")) & set(original)


def test_a_worktree_stays_itself_when_moved_and_its_copy_is_another_checkout():
    top = repository("shop")
    original = identity(worktree(top, "first"))
    shutil.copytree("first", "copy")
    copy = identity("copy")
    Path("first").rename("second")
    assert (identity("second"), identity("copy")) == (original, copy)
    assert copy[1] != original[1]


def test_a_worktree_cut_off_by_a_move_says_how_to_repair_it():
    top = repository("shop")
    beside, nested = identity(worktree(top, "beside")), identity(worktree(top, top / "nested"))
    top.rename("moved")
    assert identity("moved/nested") == nested
    with pytest.raises(NotFoundError, match="git worktree repair"):
        settings_in("beside")
    assert settings_in("beside", workspace="named").checkout.repository is None
    git("moved", "worktree", "repair")
    assert identity("beside") == beside


def test_a_bare_repositorys_worktrees_share_a_workspace_and_a_submodule_has_its_own():
    top = repository("shop")
    bare = clone(top, "store.git", "--bare")
    one, two = identity(worktree(bare, "one")), identity(worktree(bare, "two"))
    assert (one[0], one[0][:10], one[1] == two[1]) == (two[0], "store-git-", False)
    git(top, "submodule", "add", "-q", repository("library"), "library")
    inner = identity(top / "library")
    assert not set(inner) & set(identity(top))
    top.rename("moved")
    assert identity("moved/library") == inner


def test_clones_have_one_repository_unless_that_cannot_be_told(monkeypatch):
    top = repository("shop")
    before = settings_in(top).checkout.repository
    git(top, "commit", "-q", "--amend", "--allow-empty", "-m", "Reworded")
    git(top, "commit", "-q", "--allow-empty", "-m", "Second")
    assert before != settings_in(top).checkout.repository == settings_in(clone(top, "full")).checkout.repository
    assert settings_in(clone(top, "shallow", "--depth=1")).checkout.repository is None
    git(".", "init", "-q", "unborn")
    assert settings_in("unborn").checkout.repository is None
    unseen = clone(top, "unseen")
    monkeypatch.setenv("PATH", "")
    assert settings_in(unseen).checkout.repository is None


def test_a_known_repository_takes_no_git_program_and_no_write(monkeypatch):
    top = repository("shop")
    first = settings_in(top)
    monkeypatch.delattr(subprocess, "run")
    monkeypatch.delattr(identity_files, "_write")
    assert settings_in(top) == first


@pytest.mark.parametrize("trouble", ["read-only", "foreign"])
def test_a_git_directory_that_cannot_be_written_still_has_a_lasting_identity(trouble, monkeypatch):
    top, write = repository("shop"), identity_files._write

    def refuse(file, mark):
        if file.parent.name == ".git":
            raise PermissionError
        write(file, mark)

    disown(monkeypatch, top / ".git") if trouble == "foreign" else monkeypatch.setattr(identity_files, "_write", refuse)
    original = identity(top)
    assert list(top.glob(".git/taskloom*")) == []
    shutil.copytree(top, "copy")
    top.rename("moved")
    assert identity("moved") == original != identity("copy")


def test_processes_that_start_together_agree(tmp_path):
    tree = Tree.containing(repository("shop"))
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: identity_files.of_repository(tree, tmp_path).id, range(8)))) == 1


@pytest.mark.parametrize(
    ("name", "start"), [("Café crème ", "Cafe-creme"), ("日本", "project"), ("-_a\nb", "a-b"), ("x" * 200, "x" * 40)]
)
def test_any_directory_name_gives_a_valid_workspace(name, start):
    top = repository(name)
    settings = Settings.unpack(settings_in(worktree(top, "other")).pack())
    assert re.fullmatch(f"{start}-git-[0-9a-f]{{8}}", settings.workspace)


def test_default_is_for_external_servers_plain_directories_and_dotfiles(monkeypatch):
    top = repository("home", {"notes/a": ""})
    external = settings_in(top / "notes", redis_url="redis://localhost")
    assert (external.workspace, external.checkout, external.directory) == ("default", None, top)
    monkeypatch.setenv("HOME", str(top))
    for plain in (Path.cwd(), top / "notes"):
        found = settings_in(plain)
        assert (found.workspace, found.checkout, found.directory) == ("default", None, plain)
    assert list(top.glob(".git/taskloom*")) == []
    assert discovery.is_repositorys_own(settings_in(repository(top / "shop")).workspace)


def test_the_file_is_found_upward_within_the_repository_and_only_if_it_is_the_users(monkeypatch):
    outer = Path("taskloom.toml").absolute()
    outer.write_text('workspace = "outer"\nhandlers = ["h.py"]')
    Path("plain/deep").mkdir(parents=True)
    assert settings_in("plain/deep").handlers == [str(outer.with_name("h.py"))]
    assert settings_in(repository("shop")).workspace != "outer"
    for foreign in (outer, outer.parent):
        disown(monkeypatch, foreign)
        assert (settings_in("plain/deep").workspace, settings_in(".").workspace) == ("default", "outer")


def test_projects_in_one_tree_are_different_checkouts():
    top = repository("mono", {"a/backend/taskloom.toml": "", "a/backend/src/x": "", "b/backend/taskloom.toml": ""})
    before = identity(top)
    found = [identity(top / part) for part in (".", "a/backend", "b/backend", "a/backend/src")]
    assert [len(set(column)) for column in zip(*found, strict=True)] == [1, 3, 1]
    (top / "taskloom.toml").touch()
    assert identity(top) == before


def test_the_place_reaches_a_child_and_cannot_be_set(monkeypatch):
    top = repository("shop", {"src/a": ""})
    monkeypatch.setenv("TASKLOOM_DIRECTORY", "/elsewhere")
    monkeypatch.setenv("TASKLOOM_CHECKOUT", "other")
    settings = settings_in(top / "src")
    handed = Settings.unpack(settings.pack())
    assert (handed.directory, handed.checkout, handed.workspace) == (top, settings.checkout, settings.workspace)
    for name in ("directory", "checkout", "_directory"):
        (top / "taskloom.toml").write_text(f'{name} = "/elsewhere"')
        with pytest.raises(InvalidInputError, match=name):
            settings_in(top)
