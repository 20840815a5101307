"""Keeps the event loop that attempts share out of any one handler's reach, and gives sync handlers loops apart."""

import asyncio
import sys
import threading
from collections.abc import Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

import uvloop

from taskloom_workers.runtime import started_work
from taskloom_workers.runtime.attempt import Attempt

_SPARE_THREADS = 32

_workers_loops: set[asyncio.AbstractEventLoop] = set()


_chosen_executor: ContextVar[Executor | None] = ContextVar("chosen_executor", default=None)


class _SharedLoop(uvloop.Loop):
    """A default executor that a handler sets is its attempt's alone, and no handler can shut the others' down."""

    def set_default_executor(self, executor: Any) -> None:
        if started_work.current_owner():
            _chosen_executor.set(executor)
        else:
            super().set_default_executor(executor)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        return super().run_in_executor(executor or _chosen_executor.get(), func, *args)

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        if chosen := _chosen_executor.get():
            _chosen_executor.set(None)
            await self.run_in_executor(None, chosen.shutdown)


def new(slots: int, *, is_shared: bool) -> asyncio.AbstractEventLoop:
    """Call this once the handlers' modules have loaded. uvloop is the quicker, and asyncio's own has every feature."""
    loop = _SharedLoop() if is_shared else asyncio.SelectorEventLoop()
    loop.set_task_factory(started_work.make_task)  # type: ignore[arg-type]
    # With asyncio's own few threads, some handlers' slow calls would hold up every other's.
    loop.set_default_executor(ThreadPoolExecutor(_SPARE_THREADS + 2 * slots, "asyncio"))
    _workers_loops.add(loop)
    if sys.version_info < (3, 14):  # from then on, a script gets no loop that way either
        _lend_loops_to_sync_handlers()
    return loop


def run(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, None]) -> None:
    """Run the loop until `work` is done, and start it again whenever a handler has stopped it.

    asyncio also stops it when a task raises SystemExit or KeyboardInterrupt. Whatever awaits that task still gets the
    error, as it would any other.
    """
    task = loop.create_task(work)
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
    task.result()


def hide_others_tasks() -> None:
    """Have `asyncio.all_tasks` show a handler only its attempt's. Call this before a module can import it by name."""
    original = asyncio.all_tasks

    @wraps(original)
    def all_tasks(loop: asyncio.AbstractEventLoop | None = None) -> set[asyncio.Task[Any]]:
        tasks, attempt = original(loop), started_work.current_owner()
        if not isinstance(attempt, Attempt) or (loop or asyncio.get_running_loop()) not in _workers_loops:
            return tasks
        started = attempt.offspring.pending if attempt.offspring else ()
        return {task for task in tasks if task is attempt.task or task in started or task is asyncio.current_task(loop)}

    asyncio.all_tasks = asyncio.tasks.all_tasks = all_tasks


def _lend_loops_to_sync_handlers() -> None:
    """Have `asyncio.get_event_loop` make a loop for a sync handler's thread, which later attempts there use too."""
    policy, last_use = asyncio.get_event_loop_policy(), threading.local()
    original = policy.get_event_loop

    def get_event_loop() -> asyncio.AbstractEventLoop:
        attempt = started_work.current_owner()
        if not (isinstance(attempt, Attempt) and attempt.call and attempt.call.thread == threading.get_ident()):
            return original()
        earlier, last_use.token = getattr(last_use, "token", None), attempt.assignment.token
        with suppress(RuntimeError):
            loop = original()
            # The tasks that another attempt left unfinished must not go on in this one.
            if not loop.is_closed() and (earlier in (None, last_use.token) or not asyncio.all_tasks(loop)):
                return loop
        policy.set_event_loop(loop := policy.new_event_loop())
        return loop

    policy.get_event_loop = get_event_loop  # type: ignore[method-assign]
