"""An agent over MCP, a person at the command line, a program over HTTP and a worker, on one plan."""

import json
from pathlib import Path

import pytest

from support.clients import over_stdio, token_for, web_client
from support.programs import TASKLOOM, gateway, running, taskloom, taskloom_json, worker, write_plan
from support.store import finish, job, plan
from support.waiting import until

JOBS = """
from taskloom import Skip, TaskContext, handler

@handler
def is_long(context: TaskContext):
    assert len(context.task.result) > 5, f"{context.task.result!r} is too short"

@handler
def needless():
    raise Skip("Nothing changed")

@handler
def report(context: TaskContext):
    return [context.results, context.errors]
"""
COMMANDS = """
handlers = ["jobs.py"]
[commands.echo]
argv = ["sh", "-c", 'printf %s "$TASK_FEEDBACK"']
[commands.broken]
argv = ["false"]
"""


@pytest.fixture
def project(tasks):
    Path("jobs.py").write_text(JOBS)
    Path("taskloom.toml").write_text(COMMANDS)
    with worker(handlers=None):
        yield


@pytest.mark.anyio
async def test_checked_work_a_question_a_verdict_and_a_signal_carry_a_plan_to_its_end(tasks, project):
    subtasks = (
        {
            "key": "write",
            "check": {"handler": "is_long"},
            "verifier": "human",
            "waitFor": {"signal": "", "timeoutSeconds": 0},
        },
        {"key": "paid", "waitFor": {"signal": "paid"}},
        {"key": "sent", "waitFor": {"signal": "sent"}},
    )
    async with over_stdio("--toolsets", "tasks,automation") as agent:
        assert (await agent.createTaskGroup(**plan(*subtasks, groupId="post")))["keys"]["write"] == "t2"
        [claim] = (await agent.claimTasks())["tasks"]
        asked = await agent.askHuman(
            question="Tone?", options=["dry"], todoId="post/write", claimToken=claim["claimToken"]
        )
        assert "Options: dry" in taskloom("inbox").stdout
        taskloom("answer", asked["task"]["id"], "warm")
        assert (await agent.waitForTasks(todoIds=[asked["task"]["id"]], until="done"))["results"] == {"t5": "warm"}
        for text in ("short", "long enough"):
            await agent.updateExecutionStatus(
                todoId="write", groupId="post", state="completed", result=text, claimToken=claim["claimToken"]
            )
            if text == "short":
                [claim] = (await agent.claimTasks(waitSeconds=30))["tasks"]
        assert claim["feedback"][0]["text"] == "warm"
        assert "'short' is too short" in claim["feedback"][1]["text"]
        until(lambda: tasks.get("t2").state == "verifying")
        assert "an agent can't give it" in await agent.refused(
            "updateVerificationStatus", todoId="t2", status="verified"
        )
        with gateway() as served, web_client(served.url, token_for(tasks)) as web:
            assert (
                web.post("/api/tools/updateVerificationStatus", json={"todoId": 2, "status": "verified"}).status_code
                == 409
            )
            assert web.post("/api/tools/sendSignal", json={"groupId": "post", "signal": "paid"}).json()[
                "completed"
            ] == ["t3"]
        assert taskloom_json("verify", "post/write")["task"]["verdict"]["via"] == "cli"
        await agent.sendSignal(groupId="post", signal="sent", payload={"id": 7})
        assert (await agent.waitForTasks(groupId="post", until="done"))["mainTask"]["result"] == [
            "long enough",
            None,
            {"id": 7},
        ]


def test_handlers_can_skip_and_see_failures_and_a_command_gets_its_feedback(tasks, project):
    cleanup = job("report", None, [0, 1]) | {"runWhen": "finished"}
    skipped, broken, report, echo = finish(
        tasks, job("needless"), job("broken"), cleanup, job("echo") | {"verifier": "human"}
    )
    assert (skipped.state, skipped.history[0].reason) == ("skipped", "Nothing changed")
    assert report.result == [{skipped.id: None, broken.id: None}, {broken.id: "false exited with code 1."}]
    taskloom("verify", echo.id, "--reject", "--retry", "-m", "Say more")
    until(lambda: (tasks.get(echo.id).result or {}).get("output") == "Say more")
    assert "(when finished)" in taskloom("graph", "g1").stdout


def test_the_command_line_sets_inputs_and_schedules_and_follows_events(tasks):
    file = write_plan(plan({"executionConfig": {"params": {"v": {"fromInput": "v"}}}}, inputs={"v": {}}))
    assert 'needs the input "v"' in taskloom("submit", file, code=2).stderr
    taskloom("submit", file, "--set", "v=1=2")
    assert tasks.get("t2").execution_config.params == {"v": "1=2"}
    added = taskloom("schedule", "add", "job", file, "--cron", "@daily", "--timezone", "asia/tokyo", "--set", "v=x")
    assert ("@daily in Asia/Tokyo" in added.stdout, "No process is alive" in added.stderr) == (True, True)
    assert taskloom("schedule", "run", "job").stdout == "job-3\n"
    with running(TASKLOOM, "events", "--follow", "--json", "--group", "job-3", log="events.log"):
        until(lambda: Path("events.log").read_text())
        taskloom("skip", "g1")
        taskloom("skip", "t4")
        until(lambda: '"completed"' in Path("events.log").read_text())
    shown = [(one["id"], one["state"]) for one in map(json.loads, Path("events.log").read_text().splitlines())]
    assert shown == [("t3", "pending"), ("t4", "ready"), ("t4", "skipped"), ("t3", "completed")]
    taskloom("schedule", "remove", "job")
    assert taskloom_json("schedule", "list") == {"schedules": []}
