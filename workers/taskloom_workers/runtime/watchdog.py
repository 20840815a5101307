"""Times a process's handlers and stops them, on a thread that no handler can hold up except by holding the interpreter.

A stopped handler is first asked, then interrupted. If its code still runs after that, it lingers: the process takes no
more work, and asks to be killed once its healthy tasks have finished.
"""

import asyncio
import math
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Literal, Protocol

from taskloom_core.claiming.worker_session import Report
from taskloom_workers.runtime import interrupts
from taskloom_workers.runtime.attempt import Attempt
from taskloom_workers.runtime.detached_programs import DetachedPrograms
from taskloom_workers.supervisor.frozen_children import GRACE

INTERRUPT_SIGNAL = signal.SIGURG  # ignored by default, and next to nothing uses it
_BEAT, _IDLE_BEAT = 0.05, 0.5
_LONGEST_GAP = 0.5  # more than that between beats, and nothing in the process was running
_AFTER_INTERRUPT = 1.0
_MOST_TIMES_AT_LOCK = 20


class Host(Protocol):
    """What the watchdog needs of the slots. None of it waits for the event loop."""

    running: dict[str, Attempt]

    def unreported(self) -> list[Report]: ...
    def report_past_loop(self) -> None: ...
    def note_stop(self, attempt: Attempt) -> None: ...
    def release(self, attempt: Attempt) -> None: ...
    def drain(self) -> None: ...


@dataclass
class _Watch:
    phase: Literal["timed", "asked", "interrupted", "lingering"]
    since: float
    deadline: float


def interrupt_blocker(_number: int, frame: FrameType | None) -> None:
    """Handles INTERRUPT_SIGNAL: cancels the running async handler if it has been stopped and does not yield."""
    attempt = Watchdog.blocker
    if (
        attempt
        and attempt.is_cancellable
        and attempt.task
        and asyncio.current_task(attempt.task.get_loop()) is attempt.task
    ):
        # One that is found there every time is waiting for the lock, and so does not have it.
        Watchdog.times_at_lock += 1
        if interrupts.would_leave_lock_held(frame) and Watchdog.times_at_lock < _MOST_TIMES_AT_LOCK:
            return
        attempt.is_cancellable, Watchdog.times_at_lock = False, 0
        raise asyncio.CancelledError


class Watchdog:
    """`tell` reaches whoever can kill this process.

    It is given ("watch", token, seconds, report) and ("clear", token), for when this thread can't run, and
    ("retiring", healthy tasks) and ("spent", reports).
    """

    blocker: Attempt | None = None
    times_at_lock = 0

    def __init__(self, host: Host, loop: asyncio.AbstractEventLoop, tell: Callable[..., None]) -> None:
        self._host, self.loop, self._tell = host, loop, tell
        self._watches: dict[Attempt, _Watch] = {}
        self._woken, self._is_closed = threading.Event(), False
        self._pinged: float | None = None
        self._told_healthy: int | None = None
        threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._woken.set()

    def watch(self, attempt: Attempt) -> None:
        assert attempt.timeout
        now, was_idle = time.monotonic(), not self._watches
        self._watches.setdefault(attempt, _Watch("timed", now, now + attempt.timeout))
        self._tell("watch", attempt.assignment.token, attempt.timeout, _timed_out(attempt))
        if was_idle:
            self._woken.set()

    def note_return(self, attempt: Attempt) -> None:
        if attempt.stopped is not None:
            self._woken.set()
        elif self._watches.pop(attempt, None):
            self._tell("clear", attempt.assignment.token)

    def stop(self, attempt: Attempt, report: Report) -> None:
        """Safe on any thread. `report` replaces whatever the handler goes on to do."""
        if not attempt.mark_stopped(report):
            return
        self._host.note_stop(attempt)
        # A sync handler that was given the context can see `cancelled`, and gets the time to act on it.
        now, patience = time.monotonic(), GRACE if attempt.call and attempt.runnable.takes_context else 0
        self._watches[attempt] = _Watch("asked", now, now + patience)
        self._tell("watch", attempt.assignment.token, 0, attempt.logged(report))
        self.loop.call_soon_threadsafe(_cancel, attempt)
        self._woken.set()

    def _run(self) -> None:
        seen, used, detached = time.monotonic(), time.process_time(), DetachedPrograms()
        while not self._is_closed:
            beat = _BEAT if self._watches or self._host.running else _IDLE_BEAT
            self._woken.wait(beat)
            self._woken.clear()
            now, now_used = time.monotonic(), time.process_time()
            lost = max(0, now - seen - beat - _LONGEST_GAP)
            if len(self._host.running) == 1:  # time for which it held the interpreter is its own
                lost = max(0, lost - (now_used - used))
            self._check(now, now - seen, lost)
            detached.follow([*self._host.running.values()], now)
            seen, used = now, now_used
        detached.follow([], math.inf)

    def _is_loop_blocked(self, now: float) -> bool:
        if self._pinged is None and self._host.running and not self._is_closed:
            self._pinged = now
            self.loop.call_soon_threadsafe(setattr, self, "_pinged", None)
        pinged = self._pinged
        return pinged is not None and now - pinged > _BEAT / 2

    def _find_blocker(self) -> Attempt | None:
        task = asyncio.current_task(self.loop)
        for attempt in [*self._host.running.values()] if task else ():
            if attempt.task is task or (attempt.offspring and task in attempt.offspring.pending):
                return attempt
        return None

    def _check(self, now: float, elapsed: float, lost: float) -> None:
        is_blocked = self._is_loop_blocked(now)
        blocker = self._find_blocker() if is_blocked else None
        if is_blocked:
            self._host.report_past_loop()
        for attempt, watch in [*self._watches.items()]:
            is_held_up = attempt.context.is_reading or (is_blocked and attempt.task and attempt is not blocker)
            watch.deadline += min(elapsed if is_held_up else lost, max(0, now - watch.since))
            if watch.phase == "timed":
                if now >= watch.deadline:
                    self.stop(attempt, _timed_out(attempt))
            elif attempt.has_returned and not (attempt.offspring and attempt.offspring.is_running()):
                del self._watches[attempt]
                self._tell("clear", attempt.assignment.token)
                self._host.release(attempt)
            else:
                # At every beat, since more of its work is abandoned as its code unwinds.
                if attempt.offspring and (watch.phase != "asked" or now >= watch.deadline):
                    attempt.offspring.interrupt(attempt.call.thread if attempt.call else None)
                if now >= watch.deadline:
                    self._escalate(attempt, watch, now)
                if attempt.call and watch.phase != "asked":
                    attempt.call.interrupt()
        if blocker and blocker.stopped is not None and blocker.is_cancellable:
            Watchdog.blocker = blocker
            signal.pthread_kill(threading.main_thread().ident or 0, INTERRUPT_SIGNAL)
        self._ask_to_be_killed(blocker)

    def _escalate(self, attempt: Attempt, watch: _Watch, now: float) -> None:
        if watch.phase == "asked":
            watch.phase, watch.deadline = "interrupted", now + (GRACE if attempt.task else _AFTER_INTERRUPT)
        elif watch.phase == "interrupted":
            watch.phase = "lingering"
            attempt.context.progress("It has been stopped, and its code is still running. That ends with its process.")
            self._host.drain()

    def _ask_to_be_killed(self, blocker: Attempt | None) -> None:
        lingering = {attempt for attempt, watch in [*self._watches.items()] if watch.phase == "lingering"}
        if not lingering and self._told_healthy is None:
            return
        others = [attempt for attempt in [*self._host.running.values()] if attempt not in lingering]
        # While a lingering handler holds the event loop, no other async one can finish.
        healthy = sum(one.report is None and not (one.task and blocker in lingering) for one in others)
        if healthy != self._told_healthy:
            self._told_healthy = healthy
            self._tell("retiring", healthy)
        if lingering and not healthy:
            self._tell("spent", [*self._host.unreported(), *(attempt.stopped for attempt in lingering)])
            self._is_closed = True


def _timed_out(attempt: Attempt) -> Report:
    return attempt.failed(f"Timed out after {attempt.timeout:g} s.", True)


def _cancel(attempt: Attempt) -> None:
    if attempt.task and attempt.is_cancellable:
        attempt.task.cancel()
