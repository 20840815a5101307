"""Long waits that hold no thread and no connection, and that share their looks at Redis.

The hub wakes them, where the library's own wait loop would read events for each waiter.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from taskloom_core import Claim, Orchestrator, TaskloomError
from taskloom_core.model.inputs import ClaimRequest
from taskloom_core.model.outputs import Progress
from taskloom_core.store.waiting import WAITED_THROUGH, Until, pace
from taskloom_mcp.events.hub import Hub, News
from taskloom_mcp.threads import Threads

Target = str | tuple[str, ...]


class _Reading(NamedTuple):
    progress: Progress | None  # None if it could not be read
    next: "asyncio.Future[_Reading]"


class _Watch:
    """One target's progress, read again after each change for as long as anyone waits on it."""

    def __init__(self, hub: Hub, read: Callable[[], Awaitable[Progress]]) -> None:
        self.waiters = 0
        self._next: asyncio.Future[_Reading] = asyncio.Future()
        self._last: Progress | None = None
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(self._follow(hub, read))

    def fresh(self) -> "asyncio.Future[_Reading]":
        """A reading that starts after now."""
        self._changed.set()
        return self._next

    def _matters(self, news: News) -> bool:
        return not self._last or self._last.outside or self._last.main_id in news.groups

    async def _follow(self, hub: Hub, read: Callable[[], Awaitable[Progress]]) -> None:
        began = time.monotonic()
        with hub.flag(self._matters, self._changed):
            while await self._changed.wait():
                self._changed.clear()
                published, self._next, self._last = self._next, asyncio.Future(), None
                with suppress(TaskloomError):
                    self._last = await read()
                published.set_result(_Reading(self._last, self._next))
                await asyncio.sleep(pace(began, self._last))


class Waits:
    def __init__(self, hub: Hub, threads: Threads) -> None:
        self._hub, self._look = hub, threads.look
        self._watches: dict[Target, _Watch] = {}
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def until_settled(
        self,
        tasks: Orchestrator,
        target: Target,
        seconds: float,
        report: Callable[[Progress], Awaitable[None]],
        until: Until,
    ) -> None:
        """Return when the outcome is not one to wait through, or the time is up."""
        if not (watch := self._watches.get(target)):
            watch = self._watches[target] = _Watch(self._hub, lambda: self._look(lambda: tasks.progress(target)))
        watch.waiters += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    reading = await asyncio.shield(watch.fresh())
                    # After an error the caller reads the status, and meets it too if it lasts.
                    while reading.progress and reading.progress.outcome in WAITED_THROUGH[until]:
                        await report(reading.progress)
                        reading = await asyncio.shield(reading.next)
        finally:
            watch.waiters -= 1
            if not watch.waiters:
                self._watches.pop(target).task.cancel()

    async def claim(
        self, take: Callable[[ClaimRequest], list[Claim]], request: ClaimRequest, agent: str, seconds: float
    ) -> list[Claim]:
        """Those who want the same kind of task queue up, and only the first asks Redis."""
        deadline = asyncio.get_running_loop().time() + seconds
        kind = (agent, request.group_id, request.todo_id, request.tools is None or tuple(request.tools))
        turn = self._turns.setdefault(kind, asyncio.Lock())
        try:
            async with asyncio.timeout_at(deadline):
                await turn.acquire()
        except TimeoutError:
            return []
        try:
            with self._hub.flag(lambda news: news.offered, asyncio.Event()) as offered:
                # The timeout never covers the claim itself, which would be made and then not delivered.
                while not (claims := await self._look(lambda: take(request))):
                    async with asyncio.timeout_at(deadline):
                        await offered.wait()
                    offered.clear()
                return claims
        except TimeoutError:
            return []
        finally:
            turn.release()
