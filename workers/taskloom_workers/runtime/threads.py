"""Runs sync handlers on threads and brings their reports back to the event loop, many at a time."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue

from taskloom_workers.runtime.attempt import Attempt

_LINGER, _LINGER_EACH = 0.0003, 0.00003  # seconds


class Threads:
    """Unlike an executor's, these cost one wake-up of the loop for a whole batch, and never delay exit."""

    def __init__(self, loop: asyncio.AbstractEventLoop, variables: Context, finish: Callable[[Attempt], None]) -> None:
        self._loop, self._variables, self._finish = loop, variables, finish
        self._waiting: SimpleQueue[Attempt | None] = SimpleQueue()
        self._finished: deque[Attempt] = deque()
        self._threads = self._busy = 0
        self._signalled = self._lingering = False
        self._all_finished: SimpleQueue[None] = SimpleQueue()

    def start(self, attempts: list[Attempt]) -> None:
        """Waits a moment for them if nothing else is on a thread, since quick ones are then reported together."""
        self._lingering = not self._busy
        for attempt in attempts:
            self._start(attempt)
        if self._lingering:
            with suppress(Empty):
                self._all_finished.get(timeout=_LINGER + _LINGER_EACH * len(attempts))
            self._lingering, self._all_finished = False, SimpleQueue()
            self._collect()

    def _start(self, attempt: Attempt) -> None:
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self.serve, name=f"slot-{self._threads}", daemon=True).start()
        self._waiting.put(attempt)

    def close(self) -> None:
        for _ in range(self._threads):
            self._waiting.put(None)

    def count_on_caller(self) -> None:
        """The caller will `serve`, and is one of the threads."""
        self._threads += 1

    def serve(self) -> None:
        while attempt := self._waiting.get():
            self._variables.copy().run(attempt.run)
            self._finished.append(attempt)
            if self._lingering:
                if len(self._finished) == self._busy:
                    self._all_finished.put(None)
            elif not self._signalled:
                self._signalled = True
                self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._signalled = False
        while self._finished:
            self._busy -= 1
            self._finish(self._finished.popleft())
