import os
import pty
import subprocess
from pathlib import Path

import pytest

from support.programs import HANDLERS, ROOT, TASKLOOM, ran_once_in_order, record, taskloom, taskloom_json, write_plan
from support.servers import free_port
from support.store import job, plan, random_graph

QUICKSTART = ["run", ROOT / "examples/quickstart/plan.yaml", "--handlers", ROOT / "examples/quickstart/handlers.py"]


def test_the_quickstart_runs_on_the_embedded_server_which_keeps_its_data():
    try:
        done = taskloom(*QUICKSTART)
        assert "retrying   Publish it  (ConnectionError: the first attempt fails on purpose)" in done.stdout
        assert done.stdout.endswith('g1 "Survey the standard library": completed (5 completed)\n')
        assert "functions" in done.stderr
        assert taskloom("server", "stop").stdout == "Stopped.\n"
        assert taskloom_json("server", "status", code=1)["running"] is False
        assert taskloom("server", "url").stdout.startswith("unix://")
        assert taskloom_json("run", write_plan(plan([])), code=1)["groupId"] == "g7"
    finally:
        taskloom("server", "stop")


def test_a_large_graph_runs_each_task_once_and_none_early_on_two_workers(tasks):
    parents, graph = random_graph(1_500)
    assert taskloom_json("run", write_plan(graph), "--handlers", HANDLERS, "--workers", 2)["outcome"] == "completed"
    assert ran_once_in_order(parents)
    assert len({pid for _, _, pid in record()}) == 2


@pytest.mark.parametrize(
    ("subtask", "reason"),
    [
        (job("absent"), 'No live worker offers the handler "absent"'),
        ({}, "is ready for an agent or a person"),
        ({"verificationMethod": "look", **job("echo")}, "awaits a verdict"),
        (job("ends", {"how": "permanent"}), "failed (no such customer)"),
    ],
)
def test_run_says_what_a_group_is_waiting_for(tasks, subtask, reason):
    name = write_plan(plan(job("step", {"i": 1}), subtask))
    assert reason in taskloom("run", name, "--handlers", HANDLERS, code=1).stdout
    assert tasks.get("t2").completed


def test_on_a_terminal_progress_is_live_and_titles_stay_text(tasks):
    name = write_plan(plan({"title": "[red]a\x1b]0;owned\x07", **job("flaky", {"failures": 1})}))
    ours, theirs = pty.openpty()
    command = [TASKLOOM, "run", name, "--handlers", HANDLERS]
    with subprocess.Popen(command, stdout=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # noqa: PT012
            while chunk := os.read(ours, 65_536):
                shown += chunk
            raise OSError("Input/output ended")
    os.close(ours)
    assert process.returncode == 0
    assert b"g1: 1 scheduled" in shown
    assert rb"[red]a\x1b]0;owned\x07" in shown
    assert b"\x1b]0" not in shown


ALIASES = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join(['*' + before] * 10)}]\n" for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.json", '{"mainTask": ', "p.json is not valid JSON: Expecting value: line 1"),
        ("p.yaml", "mainTask:\n  title: a\n subtasks: [", "line 3"),
        ("p.yaml", "mainTask: {title: a, title: b}", '"title" is given twice'),
        ("p.yaml", "- just\n- a list", "should be an object"),
        ("p.yaml", "", "is empty"),
        ("p.yaml", ALIASES, "aliases expand"),
        ("p.yaml", "[" * 500 + "]" * 500, "nested more than"),
        ("p.yaml", "a: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("p.yaml", "mainTask: {title: a}\nsubtasks: [{title: b, dependsOn: [0]}]", 'Did you mean "dependencies"?'),
        ("p.yaml", "mainTask: {title: a}\nsubtasks: [{title: b, dependencies: [0]}]", "cycle"),
        ("p.yaml", "mainTask: {title: a}\nsubtasks: [{title: b, dueDate: 01/02/2030}]", "ISO 8601"),
        ("p.yaml", "mainTask: {title: 3.10}", 'or "3.10" in quotes'),
        ("p.yaml", "mainTask:\n\ttitle: a", "not tabs"),
        ("absent.yaml", None, "No such file"),
    ],
    ids=range(14),
)
def test_a_malformed_plan_file_is_refused_with_its_cause(tasks, name, content, cause):
    if content is not None:
        Path(name).write_text(content)
    assert cause in taskloom("run", name, code=2).stderr
    assert tasks.list().tasks == []


def test_a_plan_saved_on_windows_keeps_its_values(tasks):
    text = "mainTask: {title: no}\nsubtasks:\n- title: a\n  priority: High\n"
    text += "  executionConfig:\n    params: {a: 2030-01-31, b: 12:30, c: 007, d: []}\n"
    Path("PLAN.YML").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert taskloom_json("run", "PLAN.YML", code=1)["mainTask"]["title"] == "no"
    assert tasks.get("t2").priority == "high"
    assert tasks.get("t2").execution_config.params == {"a": "2030-01-31", "b": "12:30", "c": "007", "d": []}


def test_an_unreachable_redis_is_named():
    url = f"redis://127.0.0.1:{free_port()}"
    assert f"Can't reach Redis at {url}" in taskloom("run", write_plan(plan([])), "--redis-url", url, code=1).stderr
