"""`init`, `workspaces`, and being told where earlier work is."""

import json
import os
import shlex
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from support.clients import Agent, over_stdio
from support.repositories import clone, git, repository, settings_in, worktree
from taskloom import Orchestrator
from taskloom.cli.main import main
from taskloom_core.admin import workspaces


def cli(directory, *arguments):
    Path(directory).mkdir(parents=True, exist_ok=True)
    with chdir(directory):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def init(directory, *flags):
    return json.loads(cli(directory, "init", "--json", *flags).stdout)


def test_init_keeps_a_repositorys_workspace_and_names_each_other_project_anew():
    top = repository("mono")
    before = settings_in(top)
    names = [init(place)["workspace"] for place in ("a/backend", "b/backend", top / "a/backend", top / "b/backend")]
    assert init(top)["workspace"] == before.workspace
    assert settings_in(top).checkout == before.checkout
    names += [init(top / "c/backend")["workspace"], before.workspace, "default"]
    assert len(set(names)) == 7
    assert init(worktree(top, "other") / "a/backend")["workspace"] == names[2]
    assert not Path("data/redis").exists()


@pytest.mark.parametrize("is_repository", [True, False])
def test_init_keeps_a_plan_in_sight_and_its_workspace_for_one_project(is_repository):
    top = repository("mono") if is_repository else Path("mono").absolute()
    cli(top / "a", "add", "Planned first")
    kept = settings_in(top / "a").workspace
    assert init(top / "a")["workspace"] == kept
    assert "Planned first" in cli(top / "a/src", "list").stdout
    assert f'"{kept}" belongs to {top}/a/taskloom.toml' in cli(top / "b", "init").stderr
    assert settings_in(top / "b").workspace != kept
    below = init(top / "a/src")
    assert (below["file"], below["created"]) == (str(top / "a/taskloom.toml"), False)
    (top / "a/taskloom.toml").unlink()
    assert init(top)["workspace"] == kept


@pytest.mark.parametrize("is_external", [False, True])
def test_the_top_keeps_its_plan_whatever_was_set_up_below_it(is_external, request):
    if is_external:
        request.getfixturevalue("server")
    top = repository("mono")
    cli(top, "add", "Planned first")
    kept = settings_in(top).workspace
    init(top / "a")
    assert f"`taskloom list --workspace {kept}`" in cli(top / "b", "init").stderr
    assert f"{top}/a/taskloom.toml names the workspace" in cli(top, "init").stderr
    for directory, flags in ((top, ()), (top / "a", ()), (top / "b", ("--workspace", kept))):
        assert "Planned first" in cli(directory, "list", *flags).stdout


@pytest.mark.anyio
async def test_a_shell_is_told_when_its_client_reads_another_checkouts_file():
    top = repository("shop")
    original, other = init(top), clone(top, "other")
    assert cli(other, "status").stderr == ""
    with chdir(other):
        async with over_stdio("--config", original["file"]) as agent:
            await agent.createTodo(title="From the client")
    notice = cli(other / "src", "status").stderr
    assert f'uses "{original["workspace"]}"' in notice
    assert f"ln -s {original['file']} {other}/taskloom.toml" in notice
    assert cli(other, "status", "--workspace", "named").stderr == cli(top, "status").stderr == ""
    init(other)
    listed = cli(other, "list")
    assert ("From the client" in listed.stdout, listed.stderr) == (True, "")


def test_init_works_while_redis_is_away(tmp_path):
    result = cli("shop", "init", "--redis-url", f"unix://:hunter22@{tmp_path}/absent")
    assert "could not be looked at" in result.stderr
    assert "hunter22" not in result.output


@pytest.mark.anyio
@pytest.mark.parametrize("is_external", [False, True])
async def test_the_printed_configuration_opens_the_shells_store_with_no_environment(is_external, request, monkeypatch):
    top = repository("shop")
    if is_external:
        server = request.getfixturevalue("server")
        server.client.execute_command("ACL", "SETUSER", "shop", "on", ">hunter22", "~*", "&*", "+@all")
        request.addfinalizer(lambda: server.client.acl_deluser("shop"))
        monkeypatch.setenv("TASKLOOM_REDIS_URL", server.url.replace("://", "://shop:hunter22@"))
        monkeypatch.setenv("TASKLOOM_DATA_DIR", str(top / "data"))
    cli(top, "add", "From the shell")
    printed = init(top)
    command, desktop, code, codex = printed["clients"].values()
    entry = tomllib.loads(codex)["mcp_servers"]["taskloom"]
    assert json.loads(desktop)["mcpServers"]["taskloom"] == entry
    assert json.loads(code)["servers"]["taskloom"] == entry | {"type": "stdio"}
    assert {f"{name}={value}" for name, value in entry["env"].items()} < set(shlex.split(command))
    assert entry["env"]["TASKLOOM_USER"] == "ada"
    async with Client(StdioServerParameters(**entry, cwd=os.sep)) as client:
        assert "From the shell" in json.dumps(await Agent(client).getTodo(id="t1"))
    git(top, "add", ".")
    assert "hunter22" not in json.dumps(printed) + git(top, "diff", "--cached")
    assert [path.stat().st_mode & 0o077 for path in top.glob("data/secrets/*redis_url")] == [0] * is_external


def test_the_printed_configuration_carries_a_moved_user_data_directory(monkeypatch, tmp_path):
    monkeypatch.delenv("TASKLOOM_DATA_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))
    codex = tomllib.loads(init("shop", "--workspace", "shop")["clients"].popitem()[1])
    expected = {"TASKLOOM_USER": "ada", "TASKLOOM_DATA_DIR": str(settings_in("shop").data_directory)}
    assert codex["mcp_servers"]["taskloom"]["env"] == expected


@pytest.mark.anyio
async def test_an_empty_repository_is_told_of_work_in_default_until_it_has_its_own():
    top = repository("shop")
    own = settings_in(top).workspace
    async with over_stdio():
        assert cli(top, "status").stderr == ""
    with Orchestrator.connect() as outside:
        outside.memories.add("From before the upgrade")
    with chdir(top):
        async with over_stdio("--toolsets", "all") as agent:
            status, hook = cli(top, "status"), cli(top, "context")
            assert f"Workspace: {own}\n" in status.stdout
            assert (hook.stdout, hook.stderr) == ("", status.stderr)
            assert 'set workspace = "default"' in status.stderr
            assert cli(top, "status", "--workspace", "sprint-20270102").stderr == ""
            await agent.TODO(action="write", todos=[{"content": "Mine", "status": "pending"}])
        with Orchestrator.connect() as inside:
            assert (inside.engine.workspace, workspaces.upgrade_notice(inside.engine)) == (own, None)
    assert json.loads(cli(top, "status", "--json").stdout)["workspace"] == own
    cli(top, "add", "One")
    assert json.loads(cli(top, "workspaces", "--json").stdout)["workspaces"] == [
        {"name": "default", "current": False, "tasks": 0, "memories": 1, "privateItems": 0},
        {"name": own, "current": True, "tasks": 1, "memories": 0, "privateItems": 1},
    ]
    assert cli(top, "workspaces").stdout.splitlines()[2].split() == ["*", own, "1", "0", "1"]
