"""Stops Python code on another thread, by raising an exception in it."""

import ctypes
import dis
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from taskloom_workers.supervisor import reaper

_raising = threading.Lock()
_ABOUT_LOCKS = re.compile("acquire|release|__enter__|__exit__", re.IGNORECASE)
_TRIES, _SECONDS_BETWEEN_TRIES = 10, 0.0005


class Stopped(BaseException):
    """The attempt has timed out or lost its claim. `except Exception` does not catch this."""


def _set_exception(thread: int, exception: type[BaseException] | None) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception and ctypes.py_object(exception))


def stack_of(thread: int) -> Iterator[FrameType]:
    """From the innermost call outwards."""
    frame = sys._current_frames().get(thread)
    while frame:
        yield frame
        frame = frame.f_back


def would_leave_lock_held(frame: FrameType | None) -> bool:
    """Whether the code is taking or releasing a lock, as `logging` does, where no `finally` covers an exception."""
    if not frame:
        return False
    code = frame.f_code
    on_line = (
        one.argval for one in dis.get_instructions(code) if one.positions and one.positions.lineno == frame.f_lineno
    )
    names = {code.co_name, *(name for name in on_line if isinstance(name, str) and name.isidentifier())}
    is_only_waiting = frame.f_globals is vars(threading) and ("waiter" in names or "_wait_for_tstate_lock" in names)
    return not is_only_waiting and any(map(_ABOUT_LOCKS.search, names))


def _raise_if_safe(thread: int) -> bool:
    """The exception arrives where the thread now stands, since it can't move while this one runs."""
    frame = sys._current_frames().get(thread)
    place = frame and frame.f_lasti
    if (
        would_leave_lock_held(frame)
        or sys._current_frames().get(thread) is not frame
        or place != (frame and frame.f_lasti)
    ):
        return False
    _set_exception(thread, Stopped)
    return True


def _kill_awaited_program(thread: int) -> None:
    """The exception arrives only once the thread runs Python again, which it won't while it waits for a program."""
    for frame in stack_of(thread):
        if frame.f_globals is vars(subprocess) and frame.f_code.co_name in ("wait", "communicate"):
            program = frame.f_locals.get("self")
            return reaper.kill_descendants(program.pid, and_itself=True) if program else None
    return None


class Interruptible:
    """One call. The exception is raised at most once, and never after `call` has returned."""

    __slots__ = ("_is_interrupted", "_is_raised", "thread")

    def __init__(self) -> None:
        self.thread: int | None = None
        self._is_interrupted = self._is_raised = False

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            try:
                self.thread = threading.get_ident()
                if self._is_interrupted:
                    raise Stopped
                return function(*args, **kwargs)
            finally:
                self._leave()
        except Stopped:
            self._leave()  # it may have been raised in the first one
            raise

    def _leave(self) -> None:
        self.thread = None
        if self._is_interrupted:
            with _raising:
                _set_exception(threading.get_ident(), None)

    def interrupt(self) -> None:
        """If the thread is found nowhere safe, nothing is raised, and a later call tries again."""
        for _ in range(_TRIES):
            with _raising:
                self._is_interrupted = True
                if self._is_raised or not (thread := self.thread):
                    return
                if _raise_if_safe(thread):
                    self._is_raised = True
                    _kill_awaited_program(thread)
                    return
            time.sleep(_SECONDS_BETWEEN_TRIES)
