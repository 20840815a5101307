"""A piece of work that an attempt gave to an executor, and whether anything else may still want it."""

from collections.abc import Iterable
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from taskloom_workers.runtime import interrupts


class ExecutorWork(NamedTuple):
    executor: Executor
    call: interrupts.Interruptible | None  # None in another process, where it can't be interrupted
    is_private: bool  # the attempt made the executor, so no other is likely to have the future


def note_cancel(future: Any) -> None:
    """A future that has begun ignores `cancel`, which asyncio calls when its own future for the work is cancelled."""
    future.taskloom_is_abandoned = True


def _awaited_by(thread: int) -> list[object]:
    """The futures that a thread is waiting for, or the executor that it is waiting to shut down."""
    for frame in interrupts.stack_of(thread):
        if frame.f_globals.get("__name__", "").startswith(futures.__name__):
            if frame.f_code.co_name in ("result", "exception", "shutdown"):
                return [frame.f_locals.get("self")]
            if frame.f_code.co_name in ("wait", "as_completed"):
                awaited = frame.f_locals.get("fs")
                return [*awaited] if isinstance(awaited, set | list) else []
    return []


def interrupt_abandoned(given: dict[Future[Any], ExecutorWork], stopped_threads: Iterable[int]) -> None:
    """Stop the work that was cancelled, or that only a stopped thread waits for. Other attempts may want the rest."""
    awaited = {id(one) for thread in stopped_threads for one in _awaited_by(thread)}
    abandoned = [
        (future, work.call)
        for future, work in given.items()
        if hasattr(future, "taskloom_is_abandoned")
        or (work.is_private and id(future) in awaited)
        or id(work.executor) in awaited
    ]
    for future, _ in abandoned:  # first, so that a thread that is freed finds none of it queued
        future.cancel()
    if inner_threads := [call.thread for _, call in abandoned if call and call.thread]:
        gone = {future for future, _ in abandoned}
        interrupt_abandoned({future: work for future, work in given.items() if future not in gone}, inner_threads)
    for _, call in abandoned:
        if call:
            call.interrupt()
