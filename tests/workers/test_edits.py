"""Which files a worker on the embedded server follows."""

import sys
from contextlib import chdir
from pathlib import Path

import pytest

from support.programs import taskloom, worker
from support.repositories import repository
from support.store import finish, job
from support.waiting import until
from taskloom import Orchestrator
from taskloom_core.store.embedded import embedded_server

JOBS = """
import importlib.util, os, subprocess
from functools import cache
from pathlib import Path
from taskloom import handler

def load(name):
    spec = importlib.util.spec_from_file_location(name, f"plugins/{name}.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.VALUE

EARLY, PROMPT, late = load("early"), Path("prompt.txt").read_text(), cache(lambda: load("late"))
Path("count.txt").read_text(), Path("state.txt").read_text()
LOG = open("jobs.log", "a", buffering=1)
Path("jobs.log").read_text(), Path("calls.txt").read_text()
subprocess.run("echo x >> calls.txt", shell=True)

@handler
def values():
    print("ran", file=LOG)
    Path("count.txt").write_text(Path("count.txt").read_text() + "x")
    Path("state.new").write_text("x")
    os.replace("state.new", "state.txt")
    return [EARLY, late(), PROMPT, Path("input.txt").read_text(), os.getpid()]
"""
SERVER = """
import os, sys
from mcp.server import MCPServer

server = MCPServer("own", log_level="ERROR")

@server.tool()
def version() -> dict[str, int]:
    with open(sys.argv[1], "a") as calls:
        calls.write("x")
    return {"version": 1, "pid": os.getpid()}

server.run()
"""


@pytest.fixture
def tasks(tmp_path):
    files = {"jobs.py": JOBS, "server.py": SERVER, "plugins/early.py": "VALUE = 1", "plugins/late.py": "VALUE = 1"}
    texts = dict.fromkeys(["prompt.txt", "count.txt", "state.txt", "input.txt", "calls.txt"], "1")
    with chdir(repository("main", files | texts)):
        taskloom("server", "url")
        with Orchestrator.connect() as connected:
            yield connected
    embedded_server.stop(tmp_path / "data")


def test_files_loaded_by_path_or_read_on_import_are_followed_and_those_that_handlers_write_are_not(tasks):
    def values():
        return finish(tasks, job("values"))[0].result

    with worker(handlers="jobs.py"):
        pid = values()[-1]
        Path("input.txt").write_text("2")
        assert values() == values() == [1, 1, "1", "2", pid]
        edits = {"plugins/early.py": ("VALUE = 2", 2), "plugins/late.py": ("VALUE = 2", 2), "prompt.txt": ("2", "2")}
        for place, (file, (text, value)) in enumerate(edits.items()):
            Path(file).write_text(text)
            until(lambda place=place, value=value: values()[place] == value)


def test_an_mcp_servers_script_is_followed_and_a_file_that_it_writes_is_not(tasks):
    def answer():
        return finish(tasks, job("own.version"))[0].result

    Path("taskloom.toml").write_text(
        f'[mcp_servers.own]\ncommand = "{sys.executable}"\nargs = ["server.py", "calls.txt"]'
    )
    with worker(handlers=None) as process:
        assert answer() == answer() == answer()
        Path("server.py").write_text(SERVER.replace('"version": 1', '"version": 2'))
        until(lambda: answer()["version"] == 2)
        assert "calls.txt" not in process.log.read_text()
