"""Very large plans, judged by Redis's slow log, and the cost of small calls in a very large workspace."""

import random
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.lab import Lab, lab, median_ms, plan, seconds, table
from taskloom_core.admin import checking
from taskloom_core.claiming.worker_session import Session


def _nested() -> dict[str, Any]:
    """100 levels, with 100 tasks in each."""
    levels = [{"title": "level"} | ({"parent": level - 1} if level else {}) for level in range(100)]
    leaves = [{"title": "leaf", "parent": i % 100, "executionConfig": {"handler": "noop"}} for i in range(10_000)]
    return {"mainTask": {"title": "nested"}, "subtasks": levels + leaves}


def _dense() -> dict[str, Any]:
    chance = random.Random(1)
    return plan((chance.sample(range(i), min(i, 11 if i < 66 else 10)) for i in range(100_000)), "noop")


SHAPES: dict[str, Callable[[], dict[str, Any]]] = {
    "100,000 tasks, 1,000,000 edges": _dense,
    "a chain of 100,000": lambda: plan(([i - 1] if i else [] for i in range(100_000)), "noop"),
    "50,000 dependents": lambda: plan([[], *[[0]] * 50_000], "noop"),
    "a join of 50,000": lambda: plan([*[[]] * 50_000, range(50_000)], "noop"),
    "nested 100 deep": _nested,
}


def _work(place: Lab) -> None:
    """Complete everything, as a worker with 256 slots would."""
    session, done, turn = Session(place.tasks.engine, "bench", ["noop"]), list[Any](), 0
    session.enlist({}, {})
    while (reply := session.exchange(turn := turn + 1, done, 256)).assignments or reply.again == 0:
        done = [one.completed("1") for one in reply.assignments]
    session.retire()


def _shape(name: str) -> list[object]:
    with lab() as place:
        tasks, graph, made = place.tasks, SHAPES[name](), list[Any]()
        place.redis.config_set("slowlog-log-slower-than", 2_000)
        steps: list[Callable[[], object]] = [
            lambda: made.append(tasks.submit(graph)),
            lambda: tasks.cancel("t1"),
            lambda: tasks.reset("t1"),
            lambda: _work(place),
            lambda: tasks.reset(made[0].task_ids[0], dependents=True),
            lambda: tasks.delete("t1", force=True),
        ]
        took, slowest = [], 0
        for step, outcome in zip(steps, ("running", "cancelled", "running", "completed", "running", None), strict=True):
            took.append(seconds(step))
            if outcome and (tasks.status("g1").outcome != outcome or not tasks.get(made[0].task_ids[-1])):
                raise RuntimeError(f"{name} should be {outcome}")
            slowest = max([slowest, *(entry["duration"] for entry in place.redis.slowlog_get(100_000))])
            place.redis.slowlog_reset()
        if left := [*checking.problems(tasks.engine), *tasks.list().tasks]:
            raise RuntimeError(f"{name} left {left[:3]}")
        return [name, *took, slowest / 1000]


def _small_calls(stored: int) -> Iterator[float]:
    with lab() as place:
        tasks = place.tasks
        for start in range(0, stored, 100_000):
            group = tasks.submit(plan([[]] * min(100_000, stored - start)))
        cursor = tasks.list(groupId=group.group_id, limit=500).next_cursor
        yield median_ms(tasks.claim, 300)
        yield median_ms(lambda: tasks.status(group.group_id), 300)
        yield median_ms(lambda: tasks.list(cursor=cursor), 300)
        yield median_ms(lambda: tasks.list(state="running"), 300)
        yield median_ms(tasks.ready, 300)


def main() -> None:
    header = ["plan", "submit, s", "cancel", "reset", "complete", "reset with dependents", "delete", "slowest call, ms"]
    table(header, map(_shape, SHAPES))
    header = ["tasks stored", "claim, ms", "status", "a page", "a page by state", "ready tasks"]
    table(header, ([f"{stored:,}", *_small_calls(stored)] for stored in (1_000, 1_000_000)))
