import json
import signal
import sys
from pathlib import Path

import pytest

from support.programs import child_of, is_alive, started, taskloom, worker
from support.store import finish, job, plan
from support.waiting import until
from taskloom import InvalidInputError, ResultOf

REPORT = """import json, os, sys
print(json.dumps(dict(argv=sys.argv[1:], stdin=sys.stdin.read(), cwd=os.getcwd(), env=dict(os.environ))))"""
FAMILY = "trap '' TERM; sleep 600 & echo $$ $! > pids; echo working; wait"


def configure(**commands):
    lines = []
    for name, settings in commands.items():
        lines.append(f"[commands.{name}]")
        lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    Path("taskloom.toml").write_text("\n".join(lines))


def family():
    return until(lambda: Path("pids").exists() and [*map(int, Path("pids").read_text().split())])


def test_a_task_fills_only_the_fields_and_sees_none_of_our_settings(tasks, monkeypatch):
    monkeypatch.setenv("TASKLOOM_SECRET", "s3cret")
    Path("inner").mkdir()
    argv = [sys.executable, "-c", REPORT, "{text}", "--n={n}", "{files}", "{{text}}"]
    configure(
        report={
            "argv": argv,
            "stdin": "<{body}>",
            "cwd": "inner",
            "output": "json",
            "env.MODE": "fast",
            "defaults.n": 3,
        }
    )
    with worker(handlers=None):
        [handler] = tasks.handlers()
        text = "a b; $(touch hacked) `x` {n} '\""
        [task] = finish(tasks, job("report", {"text": text, "files": ["x", 2], "body": {"k": []}}))
    assert (handler.kind, handler.parameters["required"]) == ("command", ["text", "files", "body"])
    seen = task.result["output"]
    assert (task.result["exitCode"], seen["argv"], seen["stdin"]) == (
        0,
        [text, "--n=3", "x", "2", "{text}"],
        '<{"k":[]}>',
    )
    assert (seen["cwd"], seen["env"]["MODE"], seen["env"]["TASK_ID"]) == (str(Path("inner").resolve()), "fast", task.id)
    assert [name for name in seen["env"] if name.startswith("TASKLOOM")] == ["TASKLOOM_DATA_DIR"]


def test_a_value_cannot_become_an_option(tasks):
    configure(say={"argv": ["echo", "{words}"]})
    with worker():
        for words in ("--help", ["fine", "-n"], -5):
            with pytest.raises(InvalidInputError, match="can't start with a dash"):
                finish(tasks, job("say", {"words": words}))
        _, task = finish(tasks, job("echo", {"value": ["ok", "-n"]}), job("say", {"words": ResultOf(0)}))
    assert "would be read as an option. It can't start with a dash.\nIt is '-n'" in task.execution_status.last_error


def test_each_way_that_a_command_fails_is_named_and_the_worker_carries_on(tasks):
    causes = {
        "absent": 'Can\'t run "no-such-program"',
        "fails": "sh exited with code 3: the reason",
        "hangs": "Timed out after 0.3 s.",
        "floods": "stopped after printing more than 100,000,000 bytes",
        "babbles": "is not JSON",
    }
    configure(
        absent={"argv": ["no-such-program"]},
        fails={"argv": ["sh", "-c", "echo working; echo the reason; exit 3"]},
        hangs={"argv": ["sleep", "600"], "timeout": 0.3},
        floods={"argv": ["head", "-c", "1000000000", "/dev/zero"]},
        babbles={"argv": ["echo", "hello"], "output": "json"},
        counts={"argv": ["seq", "200000"], "stdin": "x" * 200_000},
    )
    with worker(handlers=None) as process:
        child = child_of(process)
        failed = finish(tasks, *(job(name, maxAttempts=1) for name in causes))
        [long] = finish(tasks, job("counts"))
        assert is_alive(child.pid)
    for task, cause in zip(failed, causes.values(), strict=True):
        assert cause in task.execution_status.last_error
    assert long.result["outputTail"].endswith("199999\n200000\n")
    assert (len(long.result["outputTail"]), long.result["outputBytes"]) == (131_072, 1_288_895)
    assert "output" not in long.result


@pytest.mark.parametrize("ending", ["cancel", "kill the child", "kill the supervisor"])
def test_output_shows_while_it_runs_and_the_whole_process_group_ends_with_the_attempt(tasks, ending):
    configure(family={"argv": ["sh", "-c", FAMILY]})
    with worker(handlers=None) as process:
        [task_id] = tasks.submit(plan(job("family", retryOnFailure=False))).task_ids
        until(lambda: tasks.get(task_id).execution_status.progress == "working\n")
        if ending == "cancel":
            tasks.cancel(task_id)
        else:
            (child_of(process) if ending == "kill the child" else process).send_signal(signal.SIGKILL)
        until(lambda: not any(map(is_alive, family())))


def test_a_limit_holds_across_workers_and_starves_nothing(tasks):
    Path("taskloom.toml").write_text("[limits.gate]\nconcurrency = 2")
    with worker("--processes", "2", count=2):
        group = tasks.submit(plan(*(job("gate", {"name": "a"}) for _ in range(6))))
        until(lambda: len(started("a")) == 2)
        assert all(task.completed for task in finish(tasks, *(job("step", {"i": i}) for i in range(50))))
        assert tasks.status(group.group_id).counts["running"] == len(started("a")) == 2
        Path("a").touch()
        assert tasks.wait(group.group_id, 30).outcome == "completed"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[commands.a\n", "not valid TOML"),
        ("[commands.a]\nargv = ['x']\ntimout = 1", 'commands.a.timout is not a known name. Did you mean "timeout"?'),
        ("[commands.a]\nargv = 'make test'", "commands.a.argv: Input should be a valid list"),
        ("[commands.a]\nargv = ['{program}']", "the program can't be a field"),
        ("[commands.a]\nargv = ['x', '--{flag}']", "would let a task choose an option"),
        ("[mcp_servers.a]\nargs = []", "Give either command or url"),
        ("handler = ['x.py']", 'Did you mean "handlers"?'),
        ("```toml\nuser = 'ada'\n```", "Remove the Markdown fence"),
        ("[commands.a]\nargv = ['x', '{who}']\n[limits.a]\nby = 'Who'\nconcurrency = 1", "not a param of its"),
        ("[commands.a]\nargv = ['x']\n[hooks]\nfailed = 'a'", 'must take the param "event"'),
        ("", "There are no handlers"),
    ],
)
def test_a_broken_settings_file_is_refused_with_its_cause(server, text, cause):
    Path("taskloom.toml").write_text(text)
    assert cause in taskloom("worker", code=2).stderr


def test_a_command_that_fails_is_run_once_unless_more_attempts_are_asked_for(tasks):
    configure(deploy={"argv": ["false"]}, fetch={"argv": ["false"], "max_attempts": 2})
    with worker(handlers=None):
        failed = finish(tasks, job("deploy"), job("deploy", maxAttempts=2), job("fetch"), job("fetch", maxAttempts=1))
    assert [(task.state, len(task.history)) for task in failed] == [("failed", runs) for runs in (1, 2, 2, 1)]
