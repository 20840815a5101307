"""What keyed limits, signals, schedules and failure rules cost: to other work, to Redis, and through each interface."""

import asyncio
import json
import subprocess
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from mcp import Client, StdioServerParameters

from benchmarks.lab import TASKLOOM, Lab, lab, median_ms, plan, seconds, table
from taskloom_core.claiming.worker_session import Session
from taskloom_core.projects.settings import Limit

_MANY = 100_000
_LIMITS = {"api": Limit(handlers=["keyed"], by="customer", concurrency=1)}
_SMALL = plan([[]])


def _group(subtasks: list[dict[str, Any]]) -> dict[str, Any]:
    return {"groupId": "many", "mainTask": {"title": "many"}, "subtasks": subtasks}


def _keyed(customers: range) -> list[dict[str, Any]]:
    configs = ({"handler": "keyed", "params": {"customer": f"c{number}"}} for number in customers)
    return [{"title": "call", "executionConfig": config} for config in configs]


def _waiters(number: int) -> list[dict[str, Any]]:
    return [{"title": "wait", "waitFor": {"signal": "go", "timeoutSeconds": 86_400}}] * number


def _slowest_call_ms(place: Lab) -> float:
    return float(max((entry["duration"] for entry in place.redis.slowlog_get(_MANY)), default=0) / 1000)


def _set_schedules(place: Lab) -> None:
    for number in range(1_000):
        place.tasks.set_schedule(f"s{number}", _SMALL, cron="0 0 1 1 *")


_LOADS: dict[str, Callable[[Lab], object]] = {
    "nothing": lambda _: None,
    "100,000 keys, each with a task offered and one waiting": lambda place: place.tasks.submit(
        _group(_keyed(range(_MANY)) * 2)
    ),
    "100,000 tasks that wait for a signal": lambda place: place.tasks.submit(_group(_waiters(_MANY))),
    "1,000 schedules": _set_schedules,
}


def _claims(name: str) -> list[object]:
    with lab() as place:
        place.redis.config_set("slowlog-log-slower-than", 1_000)
        plain, keyed = (Session(place.tasks.engine, handler, [handler]) for handler in ("noop", "keyed"))
        plain.enlist({}, {})
        keyed.enlist({}, _LIMITS)
        _LOADS[name](place)
        for work in (
            plan([[]] * 1_000),
            plan([[]] * 1_000, "noop"),
            _SMALL | {"subtasks": _keyed(range(-1_000, 0)) * 2},
        ):
            place.tasks.submit(work)

        def exchange_ms(session: Session) -> float:
            turns, held = count(1), list[Any]()

            def exchange() -> None:
                [one] = session.exchange(next(turns), held, 1).assignments
                held[:] = [one.completed("1")]

            return median_ms(exchange, 1_000)

        costs = median_ms(place.tasks.claim, 1_000), exchange_ms(plain), exchange_ms(keyed)
        return [name, *costs, _slowest_call_ms(place)]


def _wide_changes() -> Iterator[list[object]]:
    first = {"title": "first", "key": "first"}
    after = [{"title": "after", "dependencies": ["first"]}] * 50_000
    last = {"title": "last", "key": "last", "dependencies": [*range(50_001)]}
    cases: dict[str, tuple[list[dict[str, Any]], Callable[[Any], object]]] = {
        "a signal for 100,000 tasks": (_waiters(_MANY), lambda tasks: tasks.signal("many", "go")),
        "skipping 50,000 tasks": ([first, *after], lambda tasks: tasks.skip("t1")),
        "a failure that rules out 50,000 tasks, and its retry": (
            [first, *after, last | {"runWhen": "finished"}],
            lambda tasks: (tasks.fail("many/first", "no"), tasks.retry("many/first")),
        ),
        "a first `runWhen`, on a join of 50,000 behind a failure": (
            [first, *after, last],
            lambda tasks: (tasks.fail("many/first", "no"), tasks.update("many/last", runWhen="finished")),
        ),
        "1,000 signals of 4 KB, and a reset": (
            [first],
            lambda tasks: ([tasks.signal("many", f"s{i}", "x" * 4_000) for i in range(1_000)], tasks.reset("t1")),
        ),
    }
    for name, (subtasks, change) in cases.items():
        with lab() as place:
            place.redis.config_set("slowlog-log-slower-than", 1_000)
            place.tasks.submit(_group(subtasks))
            yield [name, seconds(lambda: change(place.tasks)), _slowest_call_ms(place)]  # noqa: B023


def _interfaces() -> Iterator[list[object]]:
    with lab() as place, asyncio.Runner() as runner:
        tasks = place.tasks
        ids = iter(tasks.submit(_group([{"title": "work"}] * _MANY)).task_ids)
        questions = iter([tasks.ask("Why?").id for _ in range(1_000)])
        (place.folder / "plan.json").write_text(json.dumps(_SMALL))

        def command_ms(*words: str | Iterator[str]) -> float:
            def run() -> None:
                given = [word if isinstance(word, str) else next(word) for word in words]
                subprocess.run([TASKLOOM, *given], env=place.env, cwd=place.folder, check=True, capture_output=True)

            return median_ms(run, 5)

        calls: dict[str, Callable[[], dict[str, Any]]] = {
            "updateExecutionStatus": lambda: {"todoId": next(ids), "state": "skipped"},
            "sendSignal": lambda: {"groupId": "many", "signal": "go"},
            "askHuman": lambda: {"question": "Why?"},
            "setSchedule": lambda: {"name": "s", "cron": "0 2 * * *", "plan": _SMALL},
        }

        async def time_tools() -> list[float]:
            server = StdioServerParameters(command=TASKLOOM, args=["mcp", "--toolsets", "all"], env=place.env)
            async with Client(server) as client:
                times, clock = {tool: list[float]() for tool in calls}, asyncio.get_running_loop().time
                for tool in [*calls] * 101:
                    began = clock()
                    if (result := await client.call_tool(tool, calls[tool]())).is_error:
                        raise RuntimeError(result.content)
                    times[tool].append(1000 * (clock() - began))
                return [sorted(one)[50] for one in times.values()]

        skip, signal, ask, schedule = runner.run(time_tools())
        yield ["skip", median_ms(lambda: tasks.skip(next(ids)), 100), skip, command_ms("skip", ids)]
        yield ["signal", median_ms(lambda: tasks.signal("many", "go"), 100), signal, command_ms("signal", "many", "go")]
        yield ["ask", median_ms(lambda: tasks.ask("Why?"), 100), ask, ""]
        yield [
            "answer",
            median_ms(lambda: tasks.answer(next(questions), "a"), 100),
            "",
            command_ms("answer", questions, "a"),
        ]
        yield ["inbox, 50 of 1,000", median_ms(tasks.inbox, 100), "", command_ms("inbox")]
        set_ms = median_ms(lambda: tasks.set_schedule("s", _SMALL, cron="0 2 * * *"), 100)
        yield ["set a schedule", set_ms, schedule, command_ms("schedule", "add", "s", "plan.json", "--every", "1h")]


def main() -> None:
    header = ["also stored", "an agent's claim, ms", "a worker's", "a worker's, under a keyed limit", "slowest call"]
    table(header, map(_claims, _LOADS))
    table(["change", "s", "slowest call, ms"], _wide_changes())
    table(["with 100,000 tasks stored", "library, ms", "MCP", "command line"], _interfaces())
