"""The threads on which the gateway calls the library, which blocks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class Threads:
    """Each workspace has its own, since all its calls block while it is paused. They start as they are needed."""

    def __init__(self) -> None:
        self._calls = ThreadPoolExecutor(16, "calls")
        # Waiters have threads of their own, so that a crowd of them waking never queues ahead of other calls.
        self._waits = ThreadPoolExecutor(2, "waits")

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._calls, function, *arguments)

    async def look(self, action: Callable[[], T]) -> T:
        """`run` for a waiter."""
        return await asyncio.get_running_loop().run_in_executor(self._waits, action)

    def in_background(self, action: Callable[[], None]) -> None:
        """For work that must be done although its caller was cancelled. The process waits for it before exiting."""
        self._calls.submit(action)


# For what never calls a workspace's engine, such as checking a token.
on_shared_thread = Threads().run
