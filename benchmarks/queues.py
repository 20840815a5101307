"""Taskloom and other queues on the same graphs, in turns. Peers are installed by name; BullMQ for Node needs npm."""

import json
import random
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import platformdirs

from benchmarks import chart
from benchmarks.lab import HERE, check_trace, lab, table

ROUNDS = 5
CACHE = platformdirs.user_cache_path("taskloom-benchmarks")


def _layers(size: int, width: int = 40) -> list[list[int]]:
    chance = random.Random(1)
    return [
        chance.sample(range(start, start + width), 3) if (start := (i // width - 1) * width) >= 0 else []
        for i in range(size)
    ]


SHAPES = {
    "fan": [*[[]] * 5_000, list(range(5_000))],
    "chain": [[i - 1] if i else [] for i in range(500)],
    "layers": _layers(2_000),
}


class Entry(NamedTuple):
    adapter: str
    slots: int | None  # its best, or None for its default. Spare slots only slow a chain, so that gets one.
    packages: tuple[str, ...] = ()
    trees_only: bool = False
    handler: str = "noop"
    embedded: bool = False


ENTRIES = {
    "Taskloom": Entry("taskloom", 128),
    "Taskloom, sync handler": Entry("taskloom", 32, handler="noop_sync"),
    "Taskloom, defaults": Entry("taskloom", None, embedded=True),
    "BullMQ, Node": Entry("node", 128, ("bullmq", "ioredis"), trees_only=True),
    "BullMQ, Python": Entry("bullmq", 8, ("bullmq", "hiredis"), trees_only=True),
    "streaq": Entry("streaq", 32, ("streaq", "uvloop")),
    "RQ": Entry("rq", 1),
}


def _command(entry: Entry) -> list[object]:
    home, python = CACHE / entry.adapter, Path(sys.executable)
    if entry.packages and not (home / "installed").exists():
        home.mkdir(parents=True, exist_ok=True)
        if entry.adapter == "node":
            subprocess.run(["npm", "install", "--silent", "--prefix", home, *entry.packages], check=True)
        else:
            subprocess.run([python, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "-q", *entry.packages], check=True)
        (home / "installed").touch()
    if entry.adapter == "node":  # beside node_modules, so that its imports resolve
        return ["node", shutil.copy(HERE / "peers/bullmq.mjs", home)]
    return [home / "bin/python" if entry.packages else python, HERE / "peers/adapters.py", entry.adapter]


def rate(entry: Entry, shape: str) -> float:
    """Tasks a second, having checked that each ran once, after its parents, and that its result was stored."""
    parents, command = SHAPES[shape], _command(entry)
    slots = entry.slots and (1 if shape == "chain" else entry.slots)
    with lab(use_embedded=entry.embedded) as place:
        config = {"url": place.url, "parents": parents, "slots": slots, "handler": entry.handler}
        (place.folder / "config.json").write_text(json.dumps(config))
        place.worker(slots) if entry.adapter == "taskloom" else place.spawn(*command, "work")
        submitter = place.spawn(
            *command, "submit", stdout=subprocess.PIPE, env=place.env | {"PYTHONPATH": str(HERE.parent)}
        )
        took, results = json.loads(submitter.communicate(timeout=300)[0] or f"[0, {json.dumps(place.log())}]")
        if results != list(range(len(parents))):
            raise RuntimeError(f"{entry} did not store every result: {str(results)[-2000:]}")
        check_trace(place, parents)
        return float(len(parents) / took)


def main(picture: Path) -> None:
    rates: dict[str, dict[str, list[float]]] = {shape: {} for shape in SHAPES}
    for turn in range(ROUNDS):
        for shape in SHAPES:
            for name, entry in ENTRIES.items():
                if not (shape == "layers" and entry.trees_only) and not (name == "RQ" and turn):  # once is enough
                    rates[shape].setdefault(name, []).append(rate(entry, shape))
    medians = {
        shape: {name: statistics.median(runs) for name, runs in by_name.items()} for shape, by_name in rates.items()
    }
    fastest = {
        shape: max(one for name, one in by_name.items() if "Taskloom" not in name) for shape, by_name in medians.items()
    }

    def cell(shape: str, name: str) -> str:
        found = medians[shape].get(name)
        return f"{found:,.0f} ({found / fastest[shape]:.2f}x)" if found else "trees only"

    table(
        ["tasks/s (and against the fastest peer)", *SHAPES],
        ([name, *(cell(shape, name) for shape in SHAPES)] for name in ENTRIES),
    )
    picture.write_text(chart.bars(medians))
    print(f"\nThe chart is in {picture}.")
