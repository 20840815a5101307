"""Redis's CPU time for a task, in this build and another, taking turns.

    python benchmarks/redis_cpu.py [OTHER_PYTHON] [--turns 7]

OTHER_PYTHON is the interpreter of an environment that has another build of Taskloom. Each turn starts a Redis, submits
no-op tasks and runs them on a real worker: a fan of 20,000 with a join on 128 slots, and a chain of 3,000.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import redis

# The first release has its public names in two other packages.
LIBRARY, HANDLERS = ("taskloom", "taskloom") if find_spec("taskloom_core") else ("orchestrator", "workers")
SHAPES = {
    "in batches": [*([[]] * 19_999), list(range(19_999))],
    "one at a time": [[], *([number] for number in range(2_999))],
}


def plan(parents: list[list[int]]) -> dict[str, object]:
    subtasks = [
        {"title": f"task {i}", "dependencies": needs, "executionConfig": {"handler": "noop", "params": {"i": i}}}
        for i, needs in enumerate(parents)
    ]
    return {"mainTask": {"title": "graph"}, "subtasks": subtasks}


def measure(folder: Path) -> dict[str, float]:
    """Microseconds of the server's main process for each task, from its submission to its end."""
    url = f"unix://{folder}/socket"
    options = ["--port", "0", "--unixsocket", "socket", "--save", "", "--appendonly", "yes", "--logfile", "log"]
    (folder / "noop.py").write_text(f"from {HANDLERS} import handler\n@handler\nasync def noop(i: int): return i\n")
    command = [str(Path(sys.executable).with_name("taskloom")), "worker", "--handlers", "noop.py", "--redis-url", url]
    started = [subprocess.Popen(["redis-server", *options], cwd=folder)]
    try:
        while not (folder / "socket").exists():
            time.sleep(0.01)
        started.append(subprocess.Popen([*command, "--concurrency", "128"], cwd=folder, stderr=subprocess.DEVNULL))
        server, figures = redis.Redis.from_url(url), {}

        def used() -> float:
            info = server.info("cpu")
            return float(info["used_cpu_user"] + info["used_cpu_sys"])

        with import_module(LIBRARY).Orchestrator.connect(url) as tasks:
            tasks.wait(tasks.submit(plan([[]])).group_id, 60)
            for name, parents in SHAPES.items():
                before = used()
                assert tasks.wait(tasks.submit(plan(parents)).group_id, 300).outcome == "completed"
                figures[name] = (used() - before) / len(parents) * 1e6
        return figures
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("other", nargs="?")
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.once:
        with tempfile.TemporaryDirectory() as folder:
            return print(json.dumps(measure(Path(folder))))
    builds = {"this": sys.executable} | ({"other": given.other} if given.other else {})
    turns = [
        {
            name: json.loads(subprocess.check_output([python, "-P", __file__, "--once"]))
            for name, python in builds.items()
        }
        for _ in range(given.turns)
    ]
    for shape in SHAPES:
        rows = {f"{name}, µs": [turn[name][shape] for turn in turns] for name in builds}
        if given.other:
            rows["ratio"] = [turn["this"][shape] / turn["other"][shape] for turn in turns]
        for name, values in rows.items():
            print(f"{shape}, {name}: {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")
    return None


if __name__ == "__main__":
    main()
