"""Rules about the source that import-linter can't state."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def uses_of_engine(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute) and node.attr == "engine"]


def test_nothing_outside_the_core_reaches_through_to_an_engine():
    assert uses_of_engine("call.tasks.engine.read('get', {})")
    files = [file for folder in ("taskloom", "mcp_gateway", "workers") for file in (ROOT / folder).rglob("*.py")]
    found = {(file.name, ast.unparse(use)) for file in files for use in uses_of_engine(file.read_text("utf-8"))}
    assert files
    assert found <= {("slots.py", "session.engine")}  # the session's server and workspace, to make a patient client


def test_commands_do_not_load_the_asyncio_driver():
    code = "import sys, taskloom.cli.main; print(*(name for name in sys.modules if name.startswith('taskloom')))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "taskloom_core.client" in loaded
    assert [name for name in loaded if "async" in name] == []
