"""What each piece of our own plumbing gains over the library's: the thread pool, the connections and stdio."""

import asyncio
import contextvars
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import Any

from mcp import Client, StdioServerParameters

from benchmarks.lab import HERE, lab, median_ms, table
from taskloom_workers.runtime.threads import Threads

_ROUNDS = 2_000
_NOTHING: Any = SimpleNamespace(run=lambda: None)


async def _in_turns(*actions: Callable[[], Awaitable[object]]) -> list[float]:
    """The median microseconds of each."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(_ROUNDS):
        for action, taken in zip(actions, times, strict=True):
            began = time.perf_counter()
            await action()
            taken.append(time.perf_counter() - began)
    return [1e6 * statistics.median(taken) for taken in times]


async def _threads(size: int) -> list[float]:
    loop, finished = asyncio.get_running_loop(), asyncio.Queue[object]()
    threads = Threads(loop, contextvars.copy_context(), finished.put_nowait)

    async def ours() -> None:
        threads.start([_NOTHING] * size)
        for _ in range(size):
            await finished.get()

    with ThreadPoolExecutor(size) as pool:
        times = await _in_turns(
            ours, lambda: asyncio.gather(*(loop.run_in_executor(pool, _NOTHING.run) for _ in range(size)))
        )
    threads.close()
    return times


def _connections() -> list[float]:
    with lab() as place:
        server, command = place.tasks.engine.server, ("ECHO", "x")
        calls = partial(server.execute, command), partial(server.redis.execute_command, *command)
        return [1000 * median_ms(call, 10 * _ROUNDS) for call in calls]


async def _stdio() -> list[float]:
    def client(*flags: str) -> Client:
        return Client(StdioServerParameters(command=sys.executable, args=[str(HERE / "empty_server.py"), *flags]))

    async with client("--our-stdio") as ours, client() as theirs:
        return await _in_turns(partial(ours.call_tool, "empty", {}), partial(theirs.call_tool, "empty", {}))


def main() -> None:
    rows = {
        "1 call on a thread; `ThreadPoolExecutor`": asyncio.run(_threads(1)),
        "32 calls on threads; the same": asyncio.run(_threads(32)),
        "a Redis command; redis-py's pool": _connections(),
        "an empty tool over stdio; the SDK's reader": asyncio.run(_stdio()),
    }
    table(["work; the library's way", "ours, µs", "the library's, µs"], ([name, *row] for name, row in rows.items()))
