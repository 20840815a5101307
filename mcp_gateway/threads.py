"""The threads on which the gateway calls the library, which blocks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_calls = ThreadPoolExecutor(16, "calls")
# Waiters have threads of their own, so that a crowd of them waking never queues ahead of other calls.
_waits = ThreadPoolExecutor(2, "waits")


async def on_thread(function: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_calls, function, *arguments)


def in_background(action: Callable[[], None]) -> None:
    """For work that must be done although its caller has been cancelled. The process waits for it before exiting."""
    _calls.submit(action)


async def look(action: Callable[[], T]) -> T:
    """`on_thread` for a waiter."""
    return await asyncio.get_running_loop().run_in_executor(_waits, action)
