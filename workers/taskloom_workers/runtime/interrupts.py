"""Stops Python code on another thread, by raising an exception in it."""

import ctypes
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from taskloom_workers.supervisor import reaper

_raising = threading.Lock()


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


def _kill_awaited_program(thread: int) -> None:
    """The exception arrives only once the thread runs Python again, which it won't while it waits for a program."""
    for frame in stack_of(thread):
        if frame.f_globals is vars(subprocess) and frame.f_code.co_name in ("wait", "communicate"):
            program = frame.f_locals.get("self")
            return reaper.kill_descendants(program.pid, and_itself=True) if program else None
    return None


class Interruptible:
    """One call. The exception is raised at most once, and never after `call` has returned."""

    __slots__ = ("_is_interrupted", "thread")

    def __init__(self) -> None:
        self.thread: int | None = None
        self._is_interrupted = False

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
        with _raising:
            was_interrupted, self._is_interrupted = self._is_interrupted, True
            if was_interrupted or not (thread := self.thread):
                return
            _set_exception(thread, Stopped)
            _kill_awaited_program(thread)
