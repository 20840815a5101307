import shutil
import subprocess
import sys
from pathlib import Path

from support.programs import ROOT, taskloom, taskloom_json


def enter(name, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("releases.txt"))
    monkeypatch.chdir(Path("examples", name))


def test_the_release_waits_for_a_verdict_and_then_publishes_once(tasks, monkeypatch):
    enter("release", monkeypatch)
    assert 't5 "Try the build" awaits a verdict.' in taskloom("run", "plan.yaml", code=1).stdout
    assert not Path("releases.txt").exists()
    taskloom("verify", "t5", "-m", "Reads well")
    taskloom("run", "plan.yaml")
    assert "already ran" in taskloom("run", "plan.yaml", code=1).stderr
    assert Path("releases.txt").read_text() == "1.0: Hello, World!\n"


def test_the_map_reduce_counts_every_file_on_one_slot(tasks, monkeypatch):
    enter("mapreduce", monkeypatch)
    status = taskloom_json("run", "plan.yaml", "--handlers", "handlers.py", "--concurrency", 1)
    assert status["mainTask"]["result"][1] == sum(path.read_text().count("\n") for path in Path("..").rglob("*.py"))


def test_agents_share_a_plan(tasks):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/agents/team.py"], capture_output=True, text=True, check=True
    )
    *research, writing, briefing = done.stdout.splitlines()
    assert sorted(line.split()[-1] for line in research if line.startswith("researcher")) == [
        "Lua",
        "MCP",
        "RQ",
        "Redis",
    ]
    assert (writing, briefing) == ("writer: Write it up", "Notes on Redis; Notes on RQ; Notes on MCP; Notes on Lua")
