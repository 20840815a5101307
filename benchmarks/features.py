"""Every other feature, at its usual size and at ten times that. Time should grow no faster than the input."""

import itertools
import json
import random
import statistics
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.lab import HERE, TASKLOOM, Lab, lab, median_ms, plan, seconds, table
from taskloom_core.admin.transfer import importing
from taskloom_core.admin.transfer.records import Cargo
from taskloom_core.memory.search import Index, has_model
from taskloom_core.memory.store import Memory, Metadata
from taskloom_core.todos.private_lists import Space

_SETTINGS = f"""
[commands.say]
argv = ["echo", "{{i}}"]
[mcp_servers.other]
command = {json.dumps(sys.executable)}
args = [{json.dumps(str(HERE / "empty_server.py"))}]
"""


def _handlers(handler: str, **params: object) -> Callable[[Lab, int], float]:
    def run(place: Lab, size: int) -> float:
        (place.folder / "taskloom.toml").write_text(_SETTINGS)
        place.worker()
        place.run(plan([[]], handler, **params))
        return 1000 * place.run(plan([[]] * size, handler, **params))

    return run


def _chain(size: int) -> list[list[int]]:
    return [[i - 1] if i else [] for i in range(size)]


def _command(
    *words: str, prepare: Callable[[Lab, int], object] = lambda place, size: place.tasks.submit(plan(_chain(size)))
) -> Callable[[Lab, int], float]:
    def run(place: Lab, size: int) -> float:
        prepare(place, size)
        return 1000 * seconds(
            lambda: subprocess.run([TASKLOOM, *words], env=place.env, cwd=place.folder, check=True, capture_output=True)
        )

    return run


def _write_export(place: Lab, size: int) -> None:
    _command("export", "file")(place, size)


def _write_tracker(place: Lab, size: int) -> None:
    """With a cycle between each task and the next."""
    tasks = [{"id": i, "title": f"task {i}", "dependencies": [i - 1, i + 1]} for i in range(size)]
    (place.folder / "file").write_text(json.dumps({"tasks": tasks}))


def _write_plan(place: Lab, size: int) -> None:
    (place.folder / "file.yaml").write_text(json.dumps(plan(_chain(size))))


def _page(path: str) -> Callable[[Lab, int], float]:
    def run(place: Lab, size: int) -> float:
        place.tasks.submit(plan(_chain(size)))
        _, port = place.gateway()
        return median_ms(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}").read(), 5)

    return run


def _checklist(place: Lab, size: int) -> float:
    space = Space(place.tasks.engine, "bench", "list")
    space.revise(lambda todos: [todos.add(f"todo {i}") for i in range(size)])
    return median_ms(lambda: space.revise(lambda todos: todos.add("one more")), 5)


def _remember(place: Lab, texts: list[str]) -> None:
    times = Metadata(created_at=datetime.now(UTC), updated_at=datetime.now(UTC))
    importing.run(
        place.tasks.engine,
        Cargo("MemTask", memories=[Memory(id=str(i), content=text, metadata=times) for i, text in enumerate(texts)]),
    )


def _search(by_meaning: bool) -> Callable[[Lab, int], float]:
    def run(place: Lab, size: int) -> float:
        """The slowest of 100 searches. Words follow Zipf's law, so most queries match most memories."""
        chance = random.Random(1)
        words = ["".join(chance.choices("abcdefghiklmnoprstu", k=6)) for _ in range(20_000)]
        weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
        texts = [" ".join(chance.choices(words, cum_weights=weights, k=25)) for _ in range(size)]
        _remember(place, texts)
        if by_meaning:  # any vectors are scanned as fast as real ones, which would take minutes to compute
            from taskloom_core.memory import embeddings

            vectors = [embeddings.pack(vector) for vector in embeddings.model().embed(texts[:100])]
            place.redis.hset("taskloom:default:memory_vectors", mapping={i + 1: vectors[i % 100] for i in range(size)})
        index = Index(place.tasks.engine, by_meaning=by_meaning)
        index.catch_up()
        queries = [" ".join(chance.choices(words, cum_weights=weights, k=6)) for _ in range(100)]
        return 1000 * max(seconds(lambda q=q: place.tasks.memories.existing(index.search(q, 10, []))) for q in queries)

    return run


FEATURES: dict[str, tuple[int, Callable[[Lab, int], float]]] = {
    "tasks that run a command": (100, _handlers("say")),
    "tasks that call an MCP tool": (100, _handlers("other.empty")),
    "tasks with 100 KB of params and of result": (50, _handlers("echo", payload="x" * 100_000)),
    "`submit`, tasks in YAML": (1_000, _command("submit", "file.yaml", prepare=_write_plan)),
    "`graph`, tasks": (1_000, _command("graph", "g1")),
    "`list` with words that match nothing, tasks": (10_000, _command("list", "absent")),
    "`export`, tasks": (10_000, _command("export", "file")),
    "`import` of an export, tasks": (10_000, _command("import", "file", "--workspace", "copy", prepare=_write_export)),
    "`import` of a tracker's file full of cycles, tasks": (1_000, _command("import", "file", prepare=_write_tracker)),
    "`doctor`, tasks": (10_000, _command("doctor")),
    "the board's overview, tasks": (10_000, _page("overview")),
    "the board's list, tasks": (10_000, _page("list")),
    "the board's kanban, tasks": (10_000, _page("kanban")),
    "the board's graph, tasks": (1_000, _page("graph?groupId=g1")),
    "adding to a private list, items": (50, _checklist),
    "the slowest of 100 searches, memories": (10_000, _search(False)),
    "the same with the `semantic` extra": (10_000, _search(True)),
}


def _growth(name: str) -> list[object]:
    size, measure = FEATURES[name]
    took = []
    for scaled in (size, 10 * size):
        with lab() as place:
            took.append(measure(place, scaled))
    return [name, f"{size:,}", *took, f"{took[1] / took[0]:.1f}x"]


def _recall(path: Path, by_meaning: bool) -> Iterator[float]:
    data = json.loads(path.read_text())
    ids = list(data["memories"])
    with lab() as place:
        _remember(place, list(data["memories"].values()))
        index = Index(place.tasks.engine, by_meaning=by_meaning)
        for question in data["queries"]:
            found = {ids[number - 1] for number in index.search(question["query"], 10, [])}
            yield len(found & set(question["relevant"])) / len(question["relevant"])


def main(conversations: list[Path]) -> None:
    table(
        ["feature", "size", "ms", "at 10 times the size", "growth"],
        (_growth(name) for name in FEATURES if has_model() or "semantic" not in name),
    )
    modes = {"default": False} | ({"with the `semantic` extra": True} if has_model() else {})
    if conversations:
        scores = {
            name: [score for path in conversations for score in _recall(path, mode)] for name, mode in modes.items()
        }
        table(
            ["search", "questions", "recall@10"],
            ([name, len(found), f"{statistics.mean(found):.3f}"] for name, found in scores.items()),
        )
