import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from support.programs import TASKLOOM, running, taskloom
from support.store import job, plan
from support.waiting import until
from taskloom.cli.main import main
from taskloom_core.projects.settings import Settings


def cli(*arguments, code=0):
    """In this process, which is quicker."""
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json"))


def test_a_day_at_the_command_line(tasks):
    submitted = taskloom("submit", "-", input=json.dumps(plan({"verificationMethod": "look"}, [0], job("absent"))))
    assert (submitted.stdout, '"absent"' in submitted.stderr) == ("g1\n", True)
    added = cli_json("add", "Extra", "-g", "g1", "-a", "3", "-t", "x", "-p", "HIGH", "--due", "2030-01-31")["task"]
    assert (added["id"], added["blockedBy"], added["priority"], added["dueDate"]) == (
        "t5",
        ["t3"],
        "high",
        "2030-01-31",
    )
    assert "waits for t2" in cli("done", "t3", code=1)
    assert "verifying" in cli("done", "2", "--result", '{"n": []}')
    assert "failed" in cli("verify", "t2", "--reject", "-m", "wrong colour")
    assert "wrong colour" in cli("status", "g1")
    assert "root cause  t2 step 0: wrong colour" in cli("show", "t5")
    assert cli_json("retry", "t2")["task"]["executionStatus"]["attempts"] == 2
    cli("done", "t2", "--result", "plain text")
    assert "t3  ready      step 1  (unblocked)" in cli("verify", "t2")
    assert cli_json("show", "t2")["task"]["result"] == "plain text"
    assert [row["id"] for row in cli_json("list", "-t", "x")["tasks"]] == ["t5"]
    assert [row["id"] for row in cli_json("list", "STEP", "--open")["tasks"]] == ["t3", "t4"]
    assert "--cursor" in cli("list", "-n", "1")
    cli("cancel", "g1")
    assert "g1  cancelled  Main  (1 completed, 3 cancelled)" in cli("status")
    assert cli("retry", "t2", "--dependents") == "Reset t2, t3, t5.\n"
    assert cli("delete", "g1", "--force") == "Deleted t1, t2, t3, t4, t5.\n"
    assert "not a group, a task id" in cli("show", "g1", code=1)


def test_a_graph_is_drawn_with_its_titles_as_text(tasks):
    tasks.submit(
        plan({"title": "Build"}, {"title": 'a"]-->\n<b>', "parent": 0}, {"title": "Ship", "dependencies": [0]})
    )
    assert cli("graph", "g1").splitlines() == [
        "t1 Main [pending]",
        "├── t2 Build [pending]",
        '│   └── t3 a"]-->\\n<b> [ready]',
        "└── t4 Ship [pending] after t2",
    ]
    assert cli("graph", "g1", "--mermaid").splitlines()[:6] == [
        "flowchart LR",
        '  subgraph t2["t2 Build"]',
        '    t3["t3 a#34;#93;#45;#45;#62;#92;n#60;b#62;<br>ready"]:::ready',
        "  end",
        '  t4["t4 Ship<br>pending"]:::pending',
        "  t2 --> t4",
    ]
    assert cli_json("graph", "g1")["tasks"][3]["dependencies"] == ["t2"]


def test_watch_follows_agents_work_to_the_end(tasks):
    tasks.submit(plan([], [0]))
    with running(TASKLOOM, "status", "g1", "--watch") as process:
        until(lambda: any(client["cmd"] == "xread" for client in tasks.engine.redis.client_list()))
        tasks.complete("t2")
        until(lambda: "t2  completed  step 0" in Path("program.log").read_text())
        tasks.complete("t3")
        assert process.wait(30) == 0


def test_init_writes_settings_once_and_prints_configuration_that_parses():
    first = cli_json("init", "--workspace", "shop")
    assert Settings.load().workspace == "shop"
    lines = Path("taskloom.toml").read_text().splitlines()
    Path("taskloom.toml").write_text(
        "\n".join(line[2:] for line in lines if line[:3] == "# [" or (" = " in line[2:20] and line[0] == "#"))
    )
    assert cli_json("init") == first | {"created": False, "workspace": "default"}
    assert Settings.load().limits["test"].per_minute == 60
    _, desktop, _, codex = first["clients"].values()
    assert json.loads(desktop)["mcpServers"]["taskloom"] == tomllib.loads(codex)["mcp_servers"]["taskloom"]


def test_a_flag_wins_over_the_environment_which_wins_over_the_file(server, monkeypatch):
    Path("taskloom.toml").write_bytes(b'\xef\xbb\xbfworkspace = "file"\r\n')
    cli("add", "in file")
    monkeypatch.setenv("TASKLOOM_WORKSPACE", "variable")
    cli("add", "in variable")
    assert "in variable" in cli("list")
    assert "in file" in cli("list", "--workspace", "file") == cli("--workspace", "file", "list")


def test_the_shell_completes_task_ids(tasks):
    tasks.submit(plan([], [0]))
    words = {"_TASKLOOM_COMPLETE": "bash_complete", "COMP_WORDS": "taskloom done t", "COMP_CWORD": "2"}
    assert taskloom(env=os.environ | words).stdout == "plain,t2\n"


@pytest.mark.parametrize("command", ["status", "list", "init"])
def test_daily_commands_do_not_import_the_mcp_sdk(server, command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "taskloom", command], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "redis" in imported
    assert not imported & {"mcp", "mcp_types"}


def test_a_name_that_is_both_a_group_and_a_task_is_refused(tasks):
    tasks.submit(plan([]))
    tasks.submit(plan([], groupId="2"))
    assert "Write t3 or t02" in cli("delete", "2", "--force", code=2)
    assert cli("delete", "t02") == "Deleted t2.\n"
