"""Puts a process back as its handlers' modules left it, so that the next attempt to have it alone starts clean."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from taskloom_workers.runtime import started_work

_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)


def _stop_timers() -> None:
    for timer in _TIMERS:
        signal.setitimer(timer, 0)


class ProcessState:
    """Make and restore it on the main thread, while the loop is not running."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._directory, self._environment = loop, Path.cwd(), dict(os.environ)
        os.umask(umask := os.umask(0o077))
        self._umask, self._arguments, self._streams = umask, [*sys.argv], (sys.stdin, sys.stdout, sys.stderr)
        self._handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
        self._blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self._processes, self._has_imported = set(started_work.handlers_processes()), False

    @contextmanager
    def around_handler(self) -> Iterator[None]:
        """Its timers and alarm stop as it ends, since one that went off while it was reported would hit the worker."""
        module_count = len(sys.modules)
        try:
            yield
        finally:
            _stop_timers()
            self._has_imported = len(sys.modules) > module_count

    def restore(self) -> bool:
        """Returns whether the process is fit for another attempt."""
        _stop_timers()
        changed = {number: first for number, first in self._handlers.items() if signal.getsignal(number) != first}
        # A module may have made such a change as it loaded. It would rely on that, and not make it again.
        is_fit = not (self._has_imported and (changed or os.environ != self._environment))
        for number, handler in changed.items():
            self._loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)
        for name in os.environ.keys() - self._environment.keys():
            del os.environ[name]
        os.environ.update(self._environment)
        os.umask(self._umask)
        sys.argv, (sys.stdin, sys.stdout, sys.stderr) = [*self._arguments], self._streams
        with suppress(OSError):
            os.chdir(self._directory)
            return is_fit and not self._is_anything_running()
        return False

    def _is_anything_running(self) -> bool:
        timers = self._loop._scheduled  # type: ignore[attr-defined]
        return bool(
            asyncio.all_tasks(self._loop)
            or not all(timer.cancelled() for timer in timers)
            or any(map(started_work.owner_of, threading.enumerate()))
            or started_work.is_any_work_pending()
            or started_work.handlers_processes().keys() - self._processes
        )
