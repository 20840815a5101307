"""What an install adds to a project. The wheels are built offline and unpacked, as pip would."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from support.programs import ROOT, taskloom, write_plan

PACKAGES = [ROOT / "taskloom", *ROOT.glob("*/taskloom_*")]
NAMES = {"taskloom", "taskloom_core", "taskloom_mcp", "taskloom_workers"}


def build(kind):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(Path("dist").resolve()), versions=[kind])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def test_the_wheel_holds_only_our_names_with_their_lua_pages_and_types():
    files = build("standard")
    assert {name.split("/")[0] for name in files} == NAMES
    assert {f"{name}/py.typed" for name in NAMES} <= files
    for suffix in ("py", "lua", "js", "css", "html"):
        sources = {str(path.relative_to(top.parent)) for top in PACKAGES for path in top.rglob(f"*.{suffix}")}
        assert sources
        assert sources <= files


def test_an_editable_install_makes_only_our_names_importable():
    build("editable")
    names = NAMES | {path.name for path in ROOT.iterdir() if path.name.isidentifier()}
    script = """
import importlib.util, json, site, sys
site.addsitedir("site")
print(json.dumps([name for name in sys.argv[1:] if importlib.util.find_spec(name)]))
"""
    assert set(json.loads(subprocess.check_output([sys.executable, "-IS", "-c", script, *names]))) == NAMES


@pytest.mark.parametrize("regular", [True, False], ids=["regular", "namespace"])
def test_handlers_run_from_a_projects_own_workers_and_orchestrator_packages(server, regular):
    build("standard")
    for package in ("workers", "orchestrator"):
        Path(package).mkdir()
        if regular:
            Path(package, "__init__.py").touch()
        Path(package, "words.py").write_text(f"WORD = 'our {package}'")
        Path(package, "jobs.py").write_text(
            f"from taskloom import handler\nfrom {package}.words import WORD\n@handler\ndef in_{package}(): print(WORD)"
        )
    subtasks = [{"title": name, "executionConfig": {"handler": name}} for name in ("in_workers", "in_orchestrator")]
    plan = write_plan({"mainTask": {"title": "Ours"}, "subtasks": subtasks})
    handlers = ["--handlers", "workers.jobs", "--handlers", "orchestrator/jobs.py"]
    done = taskloom("run", plan, *handlers, env=os.environ | {"PYTHONPATH": str(Path("site").resolve())})
    assert "our workers" in done.stdout + done.stderr
    assert "our orchestrator" in done.stdout + done.stderr
