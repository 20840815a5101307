"""The docs' examples run, and what they list is what the code has."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from support.programs import ROOT, taskloom, worker
from support.store import finish, job
from taskloom.cli.main import main
from taskloom_core.model import limits
from taskloom_core.projects.settings import Settings
from taskloom_workers.handlers.command_templates import Template

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / "docs" / page).read_text()


def blocks(source, language):
    return re.findall(rf"^```{language}\n(.*?)^```", source, re.DOTALL | re.MULTILINE)


def test_the_tool_reference_is_current():
    assert text("tools.md") == runpy.run_path(str(Path(__file__).with_name("reference.py")))["page"]()


def test_the_state_diagram_is_the_engines_table(tasks):
    events = tasks.engine.read("events", {})
    # The text under the diagram covers these, and the moves in `from_lapsed`.
    for name in ("reset", "restore", "delete", "settle", "empty"):
        del events[name]
    moves = {(state, to) for event in events.values() for state in event["from"] for to in event["to"] if to != state}
    assert len(moves) > 20
    assert set(re.findall(r"(\w+) --> (\w+)", text("concepts.md"))) == moves


def test_the_paths_that_the_architecture_names_exist():
    starts = [ROOT, *ROOT.glob("*/taskloom_*/")]
    words = " ".join(re.findall(r"`([^`]+)`", text("architecture.md"))).split()
    paths = {word for word in words if re.search(r"/|\.(py|lua|toml|txt)$", word)}
    assert len(paths) > 50
    assert {path for path in paths if not any((start / path).exists() for start in starts)} == set()


def test_the_example_plan_is_accepted(tasks):
    [plan] = blocks(text("concepts.md"), "yaml")
    Path("plan.yaml").write_text(plan)
    assert taskloom("submit", "plan.yaml").stdout == "release-42\n"
    assert tasks.get("t5").dependencies == ["t3", "t2"]


def test_the_library_example_runs(tasks, capsys):
    [example] = blocks(text("library.md"), "python")
    exec(example, {})
    assert "can't start" in capsys.readouterr().out


def test_the_example_handlers_run(tasks):
    [example] = blocks(text("handlers.md"), "python")
    Path("handlers.py").write_text(example)
    with worker(handlers="handlers.py"):
        done = finish(tasks, job("count_all", {"texts": ["a b", "c"]}), job("ping.slow", {"ready": True}))
    assert [task.result for task in done] == [[{"words": 2}, {"words": 1}], "pong"]


def test_the_console_example_prints_what_it_shows(tasks):
    [session] = blocks(text("command-line.md"), "console")
    for entry in session.split("$ taskloom ")[1:]:
        command, _, output = entry.partition("\n")
        assert taskloom(*shlex.split(command)).stdout == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_parse_commands_exist_and_links_lead_somewhere(page):
    source = page.read_text()
    for example in blocks(source, "json"):
        assert json.loads(example)
    for example in blocks(source, "toml"):
        Path("taskloom.toml").write_text(example)
        for name, command in Settings.load().commands.items():
            assert Template(name, command).parameters()["properties"]
    assert set(re.findall(r"(?:^|[`/(])taskloom ([a-z]+)", source, re.MULTILINE)) <= main.commands.keys()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            assert anchor in [
                heading.lower().replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            ]


def test_every_command_setting_and_limit_is_documented():
    assert [
        name
        for name in [*main.commands, *Settings.model_fields]
        if not re.search(rf"`\[?{name}\b", text("command-line.md"))
    ] == []
    counted = {
        name: value
        for name, value in vars(limits).items()
        if name.isupper() and not name.endswith(("BYTES", "SECONDS"))
    }
    assert [
        name for name, value in counted.items() if isinstance(value, int) and f"{value:,}" not in text("guarantees.md")
    ] == []


def test_the_release_plan_goes_as_its_page_says(tasks):
    [plan] = blocks(text("failures-and-people.md"), "yaml")
    Path("plan.yaml").write_text(plan)
    Path("handlers.py").write_text(
        "from taskloom import PermanentError, handler\n"
        "@handler\ndef lint(): raise PermanentError('A typo.')\n"
        "@handler\ndef test(paths): return True\n"
        + "".join(f"@handler\ndef {name}(): pass\n" for name in ("publish", "rollback", "tidy"))
    )
    taskloom("submit", "plan.yaml")
    with worker(handlers="handlers.py"):
        tasks.complete("release/fix")
        assert tasks.wait("release", 30).outcome == "waiting"
        assert "Approve it" in taskloom("inbox").stdout
        taskloom("answer", "release/approve", "yes")
        taskloom("signal", "release", "paid")
        assert tasks.wait("release", 30).outcome == "completed"
    assert [tasks.get(f"release/{key}").state for key in ("lint", "undo", "tidy")] == ["failed", "skipped", "completed"]


def test_the_plan_with_inputs_takes_them(tasks):
    [plan] = blocks(text("automation.md"), "yaml")
    Path("plan.yaml").write_text(plan)
    taskloom("submit", "plan.yaml", "--set", "version=1.2")
    assert tasks.get("t2").execution_config.params == {"version": "1.2", "channel": "stable"}
