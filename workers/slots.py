"""The loop that runs handlers: one call to Redis records every finished slot and claims for every free one."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from orchestrator import Orchestrator, TaskloomError
from orchestrator.engine import Engine
from orchestrator.session import Assignment, Exchange, Report, Session, interrupted
from workers import awake
from workers.attempt import NOTHING, Attempt
from workers.context import Services
from workers.runnable import Runnable
from workers.threads import Threads

log = logging.getLogger("taskloom.worker")

_SLOTS_A_CALL = 256
_FEW_SLOTS = 4
_SECONDS_A_SLOT = 0.0004  # of calls, when only a few go in each, with room to spare
_BYTES_A_CALL = 2_000_000
_SILENCE = 2.0  # seconds without a tick, after which this process checks its claims unprompted


class Slots:
    """`tell` reaches whoever can kill this process, since a handler that ignores a stop can't be ended from within.

    It is given ("watch", token, seconds, error), ("clear", token), ("defer") and
    ("counts", completed, failed, seconds).
    """

    def __init__(self, session: Session, handlers: dict[str, Runnable], size: int, tell: Callable[..., None]) -> None:
        self._session, self._handlers, self._size, self._tell = session, handlers, size, tell
        patient = Engine(session.engine.server, session.engine.workspace, patience=math.inf)
        self._services = Services(
            Orchestrator(patient, session.worker),
            Session(patient, session.worker, session.handlers, session.id),
            ThreadPoolExecutor(1, "notes"),
        )
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        self._threads, self._caller = Threads(self._finish), ThreadPoolExecutor(1, "exchange")
        self._running: dict[str, Attempt] = {}
        self._done: list[Report] = []
        self._stopping: set[str] = set()
        self._may_have_work, self._draining, self._verify = True, False, False
        self._turn = 0
        self._prompt = self._loop.call_later(_SILENCE, self.receive, "tick", 0)
        self._counts = {"completed": 0, "failed": 0}
        self._busy_seconds = self._last_length = 0.0
        self.last_error: str | None = None

    async def run(self, job: str | None = None) -> None:
        """Work until drained. With a `job`, run only that ticket."""
        if job:
            self._draining = True
            await self._exchange(1, job)
        while self._running or self._done or not self._draining:
            # While a stopped handler lingers this process may be replaced, so it takes on nothing new.
            free = 0 if self._draining or self._stopping else self._size - len(self._running)
            self._woken.clear()
            if self._done or self._verify or (free and self._may_have_work):
                await self._exchange(min(free, self._batch()))
                await asyncio.sleep(0)  # quick handlers finish here, and are reported together
            else:
                await self._woken.wait()
        self._prompt.cancel()
        self._threads.close()
        self._caller.shutdown()
        self._services.writer.shutdown()

    def receive(self, kind: str, *details: Any) -> None:
        """A message from the supervisor."""
        if kind == "work":
            self._may_have_work = True
        elif kind == "drain":
            self._draining = True
        elif kind == "tick":
            self._tick(*details)
        elif kind == "stop":
            for attempt in [one for token, one in self._running.items() if token.startswith(details[0])]:
                self._stop(attempt, attempt.fail("Stopped by RQ's stop-job command.", False))
        elif details[0] in self._running:
            self._stop(self._running[details[0]], NOTHING)
        else:
            self._verify = True  # its claim may be in a reply that is still on its way
            self._tell("clear", details[0])
        self._woken.set()

    def _tick(self, held: int) -> None:
        self._prompt.cancel()
        self._prompt = self._loop.call_later(_SILENCE, self.receive, "tick", 0)
        self._verify = self._verify or bool(self._running or held)
        if self._stopping and any(one.assignment.once and one.stopped is None for one in self._running.values()):
            self._tell("defer")
        if any(self._counts.values()):
            self._tell("counts", self._counts["completed"], self._counts["failed"], self._busy_seconds)
            self._counts, self._busy_seconds = dict.fromkeys(self._counts, 0), 0.0

    def _batch(self) -> int:
        """Slots that end together would wait for each other's reports. Where there is time, a few go at once."""
        return _FEW_SLOTS if self._last_length > self._size * _SECONDS_A_SLOT else _SLOTS_A_CALL

    def _take_done(self) -> list[Report]:
        if len(self._done) == 1:
            return [self._done.pop()]
        size = count = 0
        for count, report in enumerate(self._done, 1):
            size += len(report[3])
            if size > _BYTES_A_CALL or count == self._batch():
                break
        done, self._done = self._done[:count], self._done[count:]
        return done

    async def _exchange(self, free: int, job: str | None = None) -> None:
        self._turn += 1
        call = partial(self._session.exchange, self._turn, self._take_done(), free, verify=self._verify, job=job)
        self._verify, self._may_have_work = False, self._may_have_work and not free
        reply = await self._persist(call)
        if on_threads := [attempt for attempt in map(self._start, reply.assignments) if not attempt.task]:
            self._threads.start(on_threads)
        if reply.held is not None:
            self._reconcile(reply.held)
        if reply.again == 0 or len(reply.assignments) == free:
            self._may_have_work = True
        elif reply.again is not None and reply.again < 1:  # past that, the supervisor's next tick will do
            self._loop.call_later(reply.again, self.receive, "work")

    def _reconcile(self, held: set[str]) -> None:
        for token in self._running.keys() - held:
            if not self._running[token].expanding:
                self._stop(self._running[token], NOTHING)
        # Redis has forgotten how these ended, as it can in a failover.
        self._done += map(interrupted, held - self._running.keys() - {report[1] for report in self._done})

    async def _persist(self, call: Callable[[], Exchange]) -> Exchange:
        pause = 0.0
        while True:
            try:
                # A thread would double the time of a hop, so it is used only when there is a handler to hold up.
                return await self._loop.run_in_executor(self._caller, call) if self._running or pause else call()
            except TaskloomError as error:
                if not pause:
                    log.warning("Handlers carry on, and will be reported later. %s", error)
                pause = min(pause * 2 + 0.02, 1.0)
                await asyncio.sleep(pause)

    def _start(self, assignment: Assignment) -> Attempt:
        runnable = self._handlers[assignment.handler]
        attempt = self._running[assignment.token] = Attempt(assignment, runnable, self._services)
        if timeout := (assignment.timeout_ms / 1000 if assignment.timeout_ms else runnable.timeout):
            error = f"Timed out after {timeout:g} s."
            self._tell("watch", assignment.token, timeout, error)
            attempt.timer = self._loop.call_later(timeout, self._time_out, attempt, awake.now() + timeout, error)
        if runnable.is_async:
            attempt.task = self._loop.create_task(self._run(attempt))
        return attempt

    def _time_out(self, attempt: Attempt, deadline: float, error: str) -> None:
        if (left := deadline - awake.now()) > 0:
            attempt.timer = self._loop.call_later(max(left, 0.001), self._time_out, attempt, deadline, error)
        else:
            self._stop(attempt, attempt.fail(error, True))

    async def _run(self, attempt: Attempt) -> None:
        self._finish(attempt, await attempt.run_async())

    def _stop(self, attempt: Attempt, report: Report) -> None:
        if attempt.stopped is not None:
            return
        attempt.stopped, attempt.context.cancelled = report, True
        self._stopping.add(attempt.assignment.token)
        self._tell("watch", attempt.assignment.token, 0, report[3] if report else None)
        if report is NOTHING:
            attempt.log(logging.INFO, "stopped: its claim has gone")
        # Not at once: a task cancelled before its first step would never report.
        self._loop.call_soon(lambda: attempt.task and attempt.task.cancel())

    def _finish(self, attempt: Attempt, report: Report) -> None:
        token = attempt.assignment.token
        self._last_length = time.monotonic() - attempt.began
        self._busy_seconds += self._last_length
        del self._running[token]
        if attempt.timer or attempt.stopped is not None:
            self._stopping.discard(token)
            self._tell("clear", token)
            if attempt.timer:
                attempt.timer.cancel()
        if report:
            self._done.append(report)
            self._counts[report[2]] += 1
            if report[2] == "failed":
                self.last_error = report[3]
            elif log.isEnabledFor(logging.DEBUG):
                attempt.log(logging.DEBUG, "completed")
        self._may_have_work = True
        self._woken.set()
