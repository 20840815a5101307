"""How well workers use their slots and add up, and what a task and an idle worker cost."""

import heapq
import json
import time
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

import psutil

from benchmarks.lab import check_trace, lab, plan, table
from benchmarks.queues import SHAPES

_NAP, _SLOTS = 0.02, 32


def _ideal_rounds(parents: list[list[int]]) -> tuple[int, int]:
    """The critical path, and a list schedule that takes the longest remaining path first, in tasks' lengths."""
    order = list(TopologicalSorter(dict(enumerate(parents))).static_order())
    remaining = dict.fromkeys(order, 1)
    for task in reversed(order):
        for parent in parents[task]:
            remaining[parent] = max(remaining[parent], remaining[task] + 1)
    graph, ready, rounds = TopologicalSorter(dict(enumerate(parents))), list[tuple[int, int]](), 0
    graph.prepare()
    while graph.is_active():
        for task in graph.get_ready():
            heapq.heappush(ready, (-remaining[task], task))
        graph.done(*(heapq.heappop(ready)[1] for _ in range(min(_SLOTS, len(ready)))))
        rounds += 1
    return max(remaining.values()), rounds


def _schedule(name: str, parents: list[list[int]]) -> list[object]:
    path, listed = _ideal_rounds(parents)
    ideal, runs = _NAP * max(path, len(parents) / _SLOTS, listed), []
    for _ in range(3):
        with lab() as place:
            place.worker(_SLOTS)
            place.run(plan([[]], "noop", i=-1))
            runs.append((place.run(plan(parents, "nap", seconds=_NAP)), place.submit_seconds))
            check_trace(place, parents)
    took, submitting = sorted(runs)[1]
    return [name, f"{len(parents):,}", ideal, took, f"{took / ideal - 1:.1%}", f"{(took - submitting) / ideal - 1:.1%}"]


def _scaling() -> Iterator[list[object]]:
    for processes in (1, 2, 4, 8):
        with lab() as place:
            place.worker(8, processes)
            took = place.run(plan([[]] * (8 * 5 * processes), "nap", seconds=1))
            yield [processes, 40 * processes / took, f"{5 / took:.1%}"]


def _costs() -> Iterator[list[object]]:
    with lab() as place:
        worker = psutil.Process(place.worker(128).pid)
        place.run(plan([[]], "noop"))

        def cpu() -> float:
            return sum(sum(one.cpu_times()[:2]) for one in (worker, *worker.children(recursive=True)))

        def redis_cpu() -> float:
            info = place.redis.info("cpu")
            return float(info["used_cpu_sys_main_thread"] + info["used_cpu_user_main_thread"])

        before = cpu()
        time.sleep(30)
        yield ["an idle worker's processes, % of a core", (cpu() - before) / 30 * 100]
        memory, before = place.memory(), redis_cpu()
        place.run(plan([*[[]] * 100_000, range(100_000)], "noop"))
        yield ["Redis memory for a finished task, at 100,000, bytes", (place.memory() - memory) / 100_000]
        yield ["Redis CPU for a task, with 128 at a time, µs", (redis_cpu() - before) * 10]
        before = redis_cpu()
        place.run(plan(([i - 1] if i else [] for i in range(10_000)), "noop"))
        yield ["Redis CPU for a task, one at a time, µs", (redis_cpu() - before) * 100]


def main(plans: list[Path]) -> None:
    graphs = {path.stem: [task["dependencies"] for task in json.loads(path.read_text())["subtasks"]] for path in plans}
    header = ["20 ms tasks, 32 slots", "tasks", "ideal, s", "measured, s", "over", "over, once submitted"]
    table(header, (_schedule(*graph) for graph in (graphs or {"layers": SHAPES["layers"]}).items()))
    table(["worker processes, 1 s tasks, 8 slots each", "tasks/s", "of linear"], _scaling())
    table(["cost", "measured"], _costs())
