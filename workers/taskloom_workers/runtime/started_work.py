"""What an attempt's code has started: threads, work on executors, asyncio tasks and processes.

A stopped task must not be offered again while any of that runs. Python keeps no such record, so `track` wraps the few
functions through which all of it starts.
"""

import asyncio
import os
import subprocess
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakSet

import psutil

from taskloom_workers.runtime import interrupts
from taskloom_workers.supervisor import reaper

_CLOCK_SLACK = 1.1  # seconds by which the system may misplace a process's start


class Offspring:
    def __init__(self, began: float) -> None:
        self._began = time.time() - (time.monotonic() - began)
        self.threads: WeakSet[threading.Thread] = WeakSet()
        self.pending: set[Future[Any] | asyncio.Task[Any]] = set()
        self.calls: set[interrupts.Interruptible] = set()  # its work on executors that has begun
        self.has_processes = False

    def follow(self, work: "Future[Any] | asyncio.Task[Any]") -> None:
        self.pending.add(work)
        work.add_done_callback(self.pending.discard)

    def interrupt(self) -> None:
        """Only work on executors is surely its own. A thread or a task may be a shared client's, which it set off."""
        for work in self.pending.copy():
            if isinstance(work, Future):
                work.cancel()
        for call in self.calls.copy():
            call.interrupt()

    def is_running(self) -> bool:
        if self.pending or any(thread in self.threads for thread in threading.enumerate()):
            return True
        return self.has_processes and any(born > self._began - _CLOCK_SLACK for born in _handlers_processes())


class Owner:
    """An attempt, to which things are put down. Most start nothing, so they get no record."""

    __slots__ = ("began", "offspring")

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.offspring: Offspring | None = None


owner: ContextVar[Owner | None] = ContextVar("owner", default=None)


class OwnExecutor(ThreadPoolExecutor):
    """One of the worker's, whose work belongs to no attempt."""


def _current() -> Offspring | None:
    if not (found := owner.get(getattr(threading.current_thread(), "taskloom_owner", None))):
        return None
    found.offspring = found.offspring or Offspring(found.began)
    return found.offspring


def _handlers_processes() -> list[float]:
    """When each process was born that function handlers may have started, also one that has lost its parent."""
    descendants, born = {process.pid for process in psutil.Process().children(recursive=True)}, []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(OSError, psutil.Error):
            group = os.getpgid(pid)
            if group == os.getpid() or (pid in descendants and not reaper.is_ours(group)):
                process = psutil.Process(pid)
                born += [process.create_time()] * (process.status() != psutil.STATUS_ZOMBIE)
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
        thread.taskloom_owner = owner.get(getattr(threading.current_thread(), "taskloom_owner", None))


def _track_executors() -> None:
    original: Any = ThreadPoolExecutor.submit

    @wraps(original)
    def submit(self: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        found, submitter = None if isinstance(self, OwnExecutor) else _current(), owner.get(None)

        def call() -> Any:
            assert found
            found.calls.add(running := interrupts.Interruptible())
            earlier = owner.set(submitter)
            try:
                return running.call(function, *args, **kwargs)
            finally:
                owner.reset(earlier)
                found.calls.discard(running)

        unowned = owner.set(None)  # a thread that the executor starts now will serve others too
        try:
            future: Future[Any] = original(self, call) if found else original(self, function, *args, **kwargs)
        finally:
            owner.reset(unowned)
        if found:
            found.follow(future)
        return future

    ThreadPoolExecutor.submit = submit  # type: ignore[assignment]


@cache
def track() -> None:
    _before(threading.Thread, "start", _note_thread)
    _before(subprocess.Popen, "__init__", lambda _: _note_process())
    _before(BaseProcess, "start", lambda _: _note_process())
    os.register_at_fork(before=_note_process)
    _track_executors()


def make_task(
    loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], **options: Any
) -> asyncio.Task[Any]:
    """The event loop's task factory."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    if found := _current():
        found.follow(task)
    return task
