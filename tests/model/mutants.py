"""Shows that the machine can fail, by breaking one rule at a time in a copy of the Lua.

Run it as `python tests/model/mutants.py`. Each mutant leaves the store consistent, so only the model can tell.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MUTANTS = {
    "Only the current attempt records an outcome": (
        "exchange.lua",
        "task and task.token == report[2] and (",
        "task and (task.token == report[2] or task.state == 'running' and task.token ~= '') and (",
    ),
    "A cycle through a container is refused": (
        "cycles.lua",
        "if parent ~= '' then reach('f' .. parent, node) end",
        "",
    ),
    "Work with a verification method awaits a verdict": ("attempts.lua", "if task.more.verify then", "if false then"),
}


def objection(file, rule, broken):
    """What the machine says about the mutant, if it objects."""
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for name in ("orchestrator", "tests"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = copy / "orchestrator" / "lua" / file
        source = path.read_text()
        if source.count(rule) != 1:
            sys.exit(f"{file} should have this exactly once: {rule}")
        path.write_text(source.replace(rule, broken))
        command = [sys.executable, "-m", "pytest", "tests/model", "-n0", "--tb=short"]
        run = subprocess.run(command, cwd=copy, env={"STEPS": "20000", **os.environ}, capture_output=True, text=True)
    lines = (line.partition("AssertionError: ")[2] for line in run.stdout.splitlines() if line.startswith("E "))
    return next((line for line in lines if line.startswith("The engine")), None)


def main():
    missed = 0
    for name, mutant in MUTANTS.items():
        began, found = time.monotonic(), objection(*mutant)
        print(f"{'caught' if found else 'MISSED'} in {time.monotonic() - began:.0f} s: {name}\n  {found}", flush=True)
        missed += not found
    return missed


if __name__ == "__main__":
    sys.exit(main())
