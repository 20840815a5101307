"""Runs sync handlers on threads and brings their reports back to the event loop, many at a time."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from orchestrator.session import Report
from workers.attempt import Attempt


class Threads:
    """Unlike an executor's, these cost one wake-up of the loop for a whole batch, and never delay exit."""

    def __init__(self, finish: Callable[[Attempt, Report], None]) -> None:
        self._finish, self._loop = finish, asyncio.get_running_loop()
        self._waiting: SimpleQueue[Attempt | None] = SimpleQueue()
        self._finished: deque[tuple[Attempt, Report]] = deque()
        self._threads = self._busy = 0
        self._signalled = False

    def start(self, attempt: Attempt) -> None:
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._work, name=f"slot-{self._threads}", daemon=True).start()
        self._waiting.put(attempt)

    def close(self) -> None:
        for _ in range(self._threads):
            self._waiting.put(None)

    def _work(self) -> None:
        while attempt := self._waiting.get():
            self._finished.append((attempt, attempt.run()))
            if not self._signalled:
                self._signalled = True
                self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._signalled = False
        while self._finished:
            self._busy -= 1
            self._finish(*self._finished.popleft())
