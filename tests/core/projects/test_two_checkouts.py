"""Real gateways and workers in two checkouts of one repository."""

import sys
from contextlib import chdir
from pathlib import Path

import pytest

from support.clients import over_stdio
from support.programs import taskloom, taskloom_json, worker, write_plan
from support.repositories import clone, repository, worktree
from support.store import job, plan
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
