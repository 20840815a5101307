"""Real gateways and workers in two checkouts of one repository."""

import json
import os
import shutil
import sys
import venv
from contextlib import chdir
from pathlib import Path

import psutil
import pytest

from support.clients import over_stdio
from support.programs import taskloom, taskloom_json, worker, write_plan
from support.repositories import clone, repository, worktree
from support.store import finish, job, plan
from support.waiting import until
from taskloom import Orchestrator
from taskloom_core.store.embedded import embedded_server

SETTINGS = f"""
workspace = "shop"
handlers = ["jobs.py"]
[commands.test]
argv = ["{sys.executable}", "check.py"]
"""
JOBS = """
from pathlib import Path
from taskloom import handler

@handler
def read():
    return Path("check.py").read_text()
"""


@pytest.fixture
def main(tmp_path):
    yield repository("main", {"taskloom.toml": SETTINGS, "jobs.py": JOBS, "check.py": "pass"})
    embedded_server.stop(tmp_path / "data")


@pytest.mark.anyio
@pytest.mark.parametrize("copy", [worktree, clone])
async def test_each_checkouts_tasks_run_against_that_checkout(main, copy):
    branch = copy(main, "branch")
    (branch / "check.py").write_text("exit(1)")
    both = plan(job("test"), job("read"))
    async with over_stdio("--workers", "1", "--config", str(main / "taskloom.toml")) as in_main:
        with chdir(branch):
            early = taskloom_json("submit", Path(write_plan(both)).absolute())
            assert f"until a worker runs in {branch}" in early["warnings"][0]
            passed = await in_main.waitForTasks(groupId=(await in_main.createTaskGroup(**both))["groupId"])
            assert (passed["outcome"], passed["mainTask"]["result"][1]) == ("completed", "pass")
            assert str(branch) in (await in_main.getTaskGroupStatus(groupId=early["groupId"]))["reason"]
            async with over_stdio("--workers", "1") as in_branch:
                assert (await in_branch.waitForTasks(groupId=early["groupId"]))["outcome"] == "failed"
                test, read = [(await in_branch.getTodo(id=task_id))["task"] for task_id in early["taskIds"]]
    assert [(attempt["outcome"], attempt["directory"]) for attempt in test["history"]] == [("failed", str(branch))]
    assert (read["result"], read["history"][0]["directory"]) == ("exit(1)", str(branch))


def test_a_named_plan_that_has_ended_is_run_again_only_when_asked(main):
    with chdir(main):
        nightly = write_plan(plan(job("test"), groupId="nightly"))
        taskloom("run", nightly)
        refused = taskloom("run", nightly, code=1)
        assert ("completed at" in refused.stderr, "--again" in refused.stderr, refused.stdout) == (True, True, "")
        again = taskloom_json("run", nightly, "--again")
    assert (again["groupId"], again["outcome"]) == ("nightly-3", "completed")


def test_a_worker_whose_checkout_has_been_moved_runs_nothing_in_what_took_its_place(main):
    with chdir(main), worker(handlers=None) as process:
        moved = main.rename(main.with_name("moved"))
        clone(moved, main)
        task_id = taskloom_json("add", "test", "--handler", "test")["task"]["id"]
        assert (process.wait(30), "has been moved" in process.log.read_text()) == (1, True)
        assert taskloom_json("show", task_id)["task"]["executionStatus"] == {"state": "ready", "attempts": 0}


SOURCE_LAYOUT = {
    "taskloom.toml": 'workspace = "shop"',
    "jobs.py": "import app, lib, tool, taskloom\n@taskloom.handler\ndef who(): return [app.WHO, lib.WHO, tool.WHO]",
    **dict.fromkeys(("src/app/__init__.py", "libs/lib/__init__.py", "tool.py"), "WHO = 'main'"),
}
FINDER = """
import sys
from importlib.machinery import PathFinder
class Editable:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{libs!r}]) if name == "lib" else None
sys.meta_path.append(Editable)
"""


def test_handlers_and_packages_that_are_named_or_installed_in_another_checkout_come_from_this_one(tmp_path):
    main = repository("main", SOURCE_LAYOUT)
    branch = worktree(main, "branch")
    for name in [*SOURCE_LAYOUT][2:]:
        (branch / name).write_text("WHO = 'branch'")
    Path("sitecustomize.py").write_text(FINDER.format(libs=str(main / "libs")))
    env = os.environ | {"PYTHONPATH": f"{main / 'src'}:{tmp_path}"}
    command = ("run", Path(write_plan(plan(job("who")))).absolute(), "--handlers", main / "jobs.py", "--json")
    assert json.loads(taskloom(*command, cwd=branch, env=env).stdout)["mainTask"]["result"] == [["branch"] * 3]
    shutil.rmtree(branch / "libs")
    assert "lib is in another checkout" in taskloom(*command, cwd=branch, env=env, code=2).stderr


def test_a_live_worker_runs_what_the_project_has_now_and_finishes_what_it_began(main):
    def result(handler):
        return finish(tasks, job(handler))[0].result

    waiting = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('old')"
    (main / "check.py").write_text(waiting)
    (main / "jobs.py").write_text(JOBS + "@handler\ndef who():\n    import lib\n    return lib.WHO")
    (main / "lib.py").write_text("WHO = 'first'")
    with chdir(main), Orchestrator.connect() as tasks, worker("--concurrency", 2, handlers=None):
        begun = tasks.add("test", executionConfig={"handler": "test"}).id
        assert result("who") == "first"
        (main / "lib.py").write_text("WHO = 'the second'")
        assert result("who") == "the second"
        (main / "taskloom.toml").write_text(SETTINGS.replace('"check.py"', '"-c", "print(2)"'))
        assert result("test")["output"] == "2\n"
        for file, broken in ((main / "taskloom.toml", "["), (main / "jobs.py", "def")):
            mended = file.read_text()
            file.write_text(broken)
            group = tasks.submit(plan(job("who"))).group_id
            until(lambda group=group: tasks.status(group).missing_handlers == ["who"])
            file.write_text(mended)
            assert tasks.wait(group, 30).outcome == "completed"
        (main / "go").touch()
        tasks.wait([begun], 30)
        assert (tasks.get(begun).result["output"], len(tasks.get(begun).history)) == ("old\n", 1)


def test_a_checkout_is_told_of_its_unfinished_work_when_a_file_that_names_a_workspace_comes_or_goes():
    with chdir(repository("clone")):
        own = taskloom_json("status")["workspace"]
        taskloom("add", "Before the pull")
        Path("taskloom.toml").write_text('workspace = "shop"')
        assert f'"{own}", which it used before, has 1 unfinished task.' in taskloom("add", "After it").stderr
        assert taskloom("delete", "t1", "--workspace", own).stderr == taskloom("list").stderr == ""
        Path("taskloom.toml").unlink()
        assert "--workspace shop" in taskloom("list").stderr


@pytest.mark.anyio
async def test_a_suspended_client_keeps_its_claim_through_a_restart_until_it_is_killed(main):
    earlier = psutil.Process().children()
    async with over_stdio() as first:
        [process] = [child for child in psutil.Process().children() if child not in earlier]
        await first.createTodo(title="Mine")
        await first.claimTasks()
        async with over_stdio() as second:
            process.suspend()
            try:
                taskloom("server", "stop")
                with Orchestrator.connect() as tasks:
                    client = tasks.engine.redis
                    until(lambda: client.pubsub_channels("*:client:*"))
                    for key in client.keys("*:client:gateway-*") + client.keys("*:client:recovering"):
                        if key not in client.pubsub_channels():
                            client.delete(key)
                briefing = await second.resumeWork()
                assert (briefing["claims"], briefing.get("abandoned")) == ([], None)
            finally:
                process.kill()
            until(lambda: not process.is_running() or process.num_threads() == 1, ignoring=psutil.NoSuchProcess)
            assert [claim["title"] for claim in (await second.resumeWork())["claims"]] == ["Mine"]


def test_a_command_has_its_own_checkouts_script_and_editable_packages(tmp_path):
    main = repository("main", SOURCE_LAYOUT | {"show.py": "import app, lib\nprint('main', app.WHO, lib.WHO)"})
    venv.create("env", symlinks=True)
    [packages] = Path("env").glob("lib/python*/site-packages")
    (packages / "lib.pth").write_text(f"{main / 'libs'}\n")
    branch = worktree(main, "branch")
    for file in branch.rglob("*.py"):
        file.write_text(file.read_text().replace("main", "branch"))
    (branch / "taskloom.toml").write_text(f'[commands.show]\nargv = ["{tmp_path}/env/bin/python", "{main}/show.py"]')
    env = os.environ | {"PYTHONPATH": str(main / "src")}
    done = taskloom("run", Path(write_plan(plan(job("show")))).absolute(), "--json", cwd=branch, env=env)
    assert json.loads(done.stdout)["mainTask"]["result"][0]["output"] == "branch branch branch\n"


@pytest.mark.anyio
async def test_a_gateways_workers_start_with_the_first_handler_and_a_process_of_its_own_follows_edits(main):
    (main / "taskloom.toml").write_text("")
    (main / "jobs.py").write_text(JOBS + "@handler(process=True)\ndef who():\n    import lib\n    return lib.WHO")
    with chdir(main), Orchestrator.connect() as tasks:
        async with over_stdio("--workers", "1"):
            (main / "taskloom.toml").write_text('handlers = ["jobs.py"]')
            for value in (1, 2):
                (main / "lib.py").write_text(f"WHO = {value}")
                os.utime(main / "lib.py", ns=(0, 10**18 + value))  # within one second
                assert finish(tasks, job("who"))[0].result == value
