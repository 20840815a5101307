"""What an attempt's code has started: threads, work on executors and pools, asyncio tasks and processes.

A stopped task must not be offered again while any of that runs. Python keeps no such record, so `track` wraps the few
functions through which all of it starts.
"""

import asyncio
import os
import subprocess
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps
from multiprocessing import pool
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakSet, ref

import psutil

from taskloom_workers.runtime import executor_work, interrupts
from taskloom_workers.supervisor import reaper

_CLOCK_SLACK = 1.1  # seconds by which the system may misplace a process's start


class Offspring:
    def __init__(self, began: float) -> None:
        self._began = time.time() - (time.monotonic() - began)
        self.threads: WeakSet[threading.Thread] = WeakSet()
        self.pending: set[asyncio.Task[Any]] = set()
        self.given: dict[Future[Any], executor_work.ExecutorWork] = {}  # to executors, and not yet done
        self.executors: WeakSet[Executor] = WeakSet()  # that it made
        self.pool_jobs: set[ref[Any]] = set()
        self.has_processes = False
        _all_offspring.add(self)

    def follow(self, task: asyncio.Task[Any]) -> None:
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)

    def interrupt(self, own_thread: int | None) -> None:
        """A thread or a task is left alone, since it may be a shared client's, which the attempt only set off."""
        executor_work.interrupt_abandoned(self.given.copy(), [own_thread] if own_thread else [])

    def has_work_pending(self) -> bool:
        return bool(self.pending or self.given) or any(_is_unfinished(job()) for job in self.pool_jobs.copy())

    def is_running(self) -> bool:
        if self.has_work_pending() or any(thread in self.threads for thread in threading.enumerate()):
            return True
        return self.has_processes and bool(self.its_own_among(handlers_processes()))

    def its_own_among(self, born: dict[int, float]) -> list[int]:
        """The processes that are young enough for the attempt to have started them."""
        return [pid for pid, moment in born.items() if moment > self._began - _CLOCK_SLACK]


_all_offspring: WeakSet[Offspring] = WeakSet()


def is_any_work_pending() -> bool:
    """Whether any attempt, also one that has ended, has work on an executor or a pool, or an asyncio task."""
    return any(offspring.has_work_pending() for offspring in _all_offspring)


def _is_unfinished(job: Any) -> bool:
    """`job` is what a `multiprocessing.Pool` keeps for one call, such as `map`."""
    its_pool = getattr(job, "_pool", None)
    return its_pool is not None and its_pool._state != pool.TERMINATE and getattr(job, "_job", None) in its_pool._cache


class Owner:
    """An attempt, to which things are put down. Most start nothing, so they get no record."""

    __slots__ = ("began", "offspring")

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.offspring: Offspring | None = None


owner: ContextVar[Owner | None] = ContextVar("owner", default=None)


class OwnExecutor(ThreadPoolExecutor):
    """One of the worker's, whose work belongs to no attempt."""


def owner_of(thread: threading.Thread) -> Owner | None:
    return getattr(thread, "taskloom_owner", None)


def current_owner() -> Owner | None:
    return owner.get(owner_of(threading.current_thread()))


def _current() -> Offspring | None:
    if not (found := current_owner()):
        return None
    found.offspring = found.offspring or Offspring(found.began)
    return found.offspring


def handlers_processes() -> dict[int, float]:
    """When each process was born that function handlers may have started, also one that has lost its parent."""
    descendants, born = {process.pid for process in psutil.Process().children(recursive=True)}, {}
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(OSError, psutil.Error):
            session = os.getsid(pid)
            if session == os.getpid() or (pid in descendants and not reaper.is_ours(session)):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    born[pid] = process.create_time()
    return born


def _note_process() -> None:
    if found := _current():
        found.has_processes = True


def _before(holder: type, name: str, note: Callable[[Any], None]) -> None:
    original = getattr(holder, name)

    @wraps(original)
    def noted(self: object, *args: Any, **kwargs: Any) -> Any:
        note(self)
        return original(self, *args, **kwargs)

    setattr(holder, name, noted)


def _note_thread(thread: Any) -> None:
    if found := _current():
        found.threads.add(thread)
        thread.taskloom_owner = current_owner()


def _note_executor(executor: Any) -> None:
    if found := _current():
        found.executors.add(executor)


def _note_pool_job(job: Any) -> None:
    if found := _current():
        found.pool_jobs.add(ref(job, found.pool_jobs.discard))
        job.taskloom_offspring = found  # which then lasts as long as the job


def _track_executor(kind: type[Executor]) -> None:
    original: Any = kind.submit

    @wraps(original)
    def submit(self: Executor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        found = None if isinstance(self, OwnExecutor) else _current()
        submitter = current_owner() if found else None
        running = interrupts.Interruptible() if found and kind is ThreadPoolExecutor else None

        def call() -> Any:
            assert running
            earlier = owner.set(submitter)
            try:
                return running.call(function, *args, **kwargs)
            finally:
                owner.reset(earlier)

        unowned = owner.set(None)  # a thread or process that the executor starts now will serve others too
        try:
            future: Future[Any] = original(self, call) if running else original(self, function, *args, **kwargs)
        finally:
            owner.reset(unowned)
        if found:
            found.given[future] = executor_work.ExecutorWork(self, running, self in found.executors)
            future.add_done_callback(lambda done: found.given.pop(done))
        return future

    kind.submit = submit  # type: ignore[method-assign]


@cache
def track() -> None:
    _before(threading.Thread, "start", _note_thread)
    _before(subprocess.Popen, "__init__", lambda _: _note_process())
    _before(BaseProcess, "start", lambda _: _note_process())
    os.register_at_fork(before=_note_process)
    _before(pool.ApplyResult, "__init__", _note_pool_job)
    _before(pool.IMapIterator, "__init__", _note_pool_job)
    _before(ThreadPoolExecutor, "__init__", _note_executor)
    _before(ProcessPoolExecutor, "__init__", _note_executor)
    _before(Future, "cancel", executor_work.note_cancel)
    _track_executor(ThreadPoolExecutor)
    _track_executor(ProcessPoolExecutor)


def make_task(
    loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], **options: Any
) -> asyncio.Task[Any]:
    """The event loop's task factory."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    if found := _current():
        found.follow(task)
    return task
