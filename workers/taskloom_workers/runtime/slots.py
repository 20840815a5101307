"""The loop that runs handlers: one call to Redis records every finished slot and claims for every free one."""

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from taskloom_core import Orchestrator
from taskloom_core.claiming.worker_session import Assignment, Exchange, Report, Session, interrupted, session_of
from taskloom_core.store.engine import Engine
from taskloom_workers.handlers.runnable import Runnable
from taskloom_workers.runtime.attempt import Attempt
from taskloom_workers.runtime.context import Services
from taskloom_workers.runtime.started_work import OwnExecutor
from taskloom_workers.runtime.threads import Threads
from taskloom_workers.runtime.watchdog import Watchdog

log = logging.getLogger("taskloom.worker")

_SLOTS_A_CALL = 256
_FEW_SLOTS = 4
_SECONDS_A_SLOT = 0.0004  # of calls, when only a few go in each, with room to spare
_BYTES_A_CALL = 2_000_000
_SILENCE = 2.0  # seconds without a tick, after which this process checks its claims unprompted


class Slots:
    """Runs on the event loop. `hear`, and the methods that the watchdog uses, are safe on any thread.

    `tell` reaches the supervisor. Besides the watchdog's messages, it is given ("alone", session, handler) for a task
    that needs a process of its own, and ("counts", completed, failed, seconds).
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        session: Session,
        handlers: Mapping[str, Runnable],
        size: int,
        tell: Callable[..., None],
    ) -> None:
        self._loop, self._session, self._handlers, self._size, self._tell = loop, session, handlers, size, tell
        patient = Engine(session.engine.server, session.engine.workspace, patience=math.inf)
        self._services = Services(
            Orchestrator(patient, session.worker),
            Session(patient, session.worker, session.handlers, session.id),
            OwnExecutor(1, "notes"),
        )
        self._variables = contextvars.copy_context()  # as the handlers' modules left them; each attempt gets a copy
        self._woken, self._caller = asyncio.Event(), OwnExecutor(1, "exchange")
        self.threads = Threads(loop, self._variables, self._finish)
        self.running: dict[str, Attempt] = {}
        self._done: list[Report] = []
        self._sending: list[Report] = []
        self._sent_past_loop: set[str] = set()
        self._quiet: set[Attempt] = set()  # stopped, with nothing of theirs still running
        self._stopping: set[Attempt] = set()
        self._may_have_work, self._draining, self._verify = True, False, False
        self._turn, self._has_stepped_aside = 0, False
        self._elsewhere = self._handed_over = 0  # slots in use in the worker's other processes; tasks sent to those
        self._prompt = loop.call_later(_SILENCE, self._receive, "tick", 0)
        self._counts = dict.fromkeys(("completed", "failed", "skipped", "interrupted"), 0)
        self._busy_seconds = self._last_length = 0.0
        self.must_not_claim: Callable[[], bool] | None = None
        self.before_starts: Callable[[bool], None] | None = None  # is told whether nothing is running
        self._watchdog = Watchdog(self, loop, tell)

    async def run(self, *, only_one: bool = False, job: str | None = None) -> None:
        """Work until drained. With `only_one`, run just the ticket `job`, or else the task that the session holds."""
        try:
            if only_one:
                self._draining = True
                await self._exchange(1, job)
            while self.running or self._done or not self._draining:
                # A stopped function may yet retire this process, which would then have to wait for anything new.
                free = (
                    0 if self._draining or self._stopping else max(0, self._size - len(self.running) - self._elsewhere)
                )
                self._woken.clear()
                if self._done or self._verify or (free and self._may_have_work):
                    await self._exchange(min(free, self._batch()))
                    await asyncio.sleep(0)  # quick handlers finish here, and are reported together
                else:
                    await self._woken.wait()
        finally:
            self._tell_counts()
            self._prompt.cancel()
            self._watchdog.close()
            self.threads.close()
            self._caller.shutdown()
            self._services.writer.shutdown()

    # From other threads

    def hear(self, kind: str, *details: Any) -> None:
        """A message from the supervisor. A stop does not wait for the event loop, which a handler may be holding."""
        if kind == "stop":
            for attempt in [one for token, one in [*self.running.items()] if token.startswith(details[0])]:
                self._watchdog.stop(attempt, attempt.failed("Stopped by RQ's stop-job command.", False))
        elif kind == "revoke":
            if revoked := self.running.get(details[0]):
                self._watchdog.stop(revoked, interrupted(details[0]))
            if not revoked or revoked.stopped is None:
                self._tell("clear", details[0])
                self._loop.call_soon_threadsafe(self._receive, "verify")  # its claim may be in a reply on its way
        else:
            self._loop.call_soon_threadsafe(self._receive, kind, *details)

    def note_stop(self, attempt: Attempt) -> None:
        if attempt.runnable.kind == "function":
            self._stopping.add(attempt)

    def drain(self) -> None:
        self._draining = True
        self._loop.call_soon_threadsafe(self._woken.set)

    def unreported(self) -> list[Report]:
        """In the order in which a report moves along, so that none is missed while it does."""
        ended = [one.report for one in [*self.running.values()] if one.report and one.stopped is None]
        return [*ended, *self._done, *self._sending]

    def report_past_loop(self) -> None:
        """They are reported again once the loop is free, which the engine ignores."""
        reports, sent = self.unreported(), self._sent_past_loop
        self._sent_past_loop = {report[1] for report in reports}
        for report in reports:
            if report[1] not in sent:
                self._services.writer.submit(self._services.session.report, [report])

    def release(self, attempt: Attempt) -> None:
        self._loop.call_soon_threadsafe(self._release, attempt)

    # On the loop

    def _receive(self, kind: str, *details: Any) -> None:
        if kind == "work":
            self._may_have_work = True
        elif kind == "drain":
            self._draining = True
        elif kind == "verify":
            self._verify = True
        elif kind == "elsewhere":
            in_use, taken_up = details
            self._elsewhere, self._may_have_work = in_use + self._handed_over - taken_up, True
        elif kind == "tick":
            self._prompt.cancel()
            self._prompt = self._loop.call_later(_SILENCE, self._receive, "tick", 0)
            self._verify = self._verify or bool(self.running or details[0])
            self._tell_counts()
            self._steps_aside()
        self._woken.set()

    def _steps_aside(self) -> bool:
        """Whether this process must claim no more. Another then gets each slot as it comes free."""
        if not self._draining and self.must_not_claim and self.must_not_claim():
            self._draining = self._has_stepped_aside = True
        if self._has_stepped_aside:
            self._tell("finishing", len(self.running))
        return self._has_stepped_aside

    def _tell_counts(self) -> None:
        if any(self._counts.values()):
            self._tell("counts", self._counts["completed"], self._counts["failed"], self._busy_seconds)
            self._counts, self._busy_seconds = dict.fromkeys(self._counts, 0), 0.0

    def _batch(self) -> int:
        """Slots that end together would wait for each other's reports. Where there is time, a few go at once."""
        return _FEW_SLOTS if self._last_length > self._size * _SECONDS_A_SLOT else _SLOTS_A_CALL

    def _take_done(self) -> list[Report]:
        size, count, most = 0, 0, self._batch()
        for count, report in enumerate(self._done, 1):
            size += len(report[3])
            if size > _BYTES_A_CALL or count == most:
                break
        self._sending = self._done[:count]
        self._done = self._done[count:]
        return self._sending

    async def _exchange(self, free: int, job: str | None = None) -> None:
        self._turn += 1
        if self._steps_aside():
            free = 0
        call = partial(self._session.exchange, self._turn, self._take_done(), free, verify=self._verify, job=job)
        self._verify, self._may_have_work = False, self._may_have_work and not free
        reply = await self._persist(call)
        self._sending = []
        if self.before_starts:
            self.before_starts(not self.running)
        if on_threads := [attempt for attempt in map(self._start, reply.assignments) if attempt and attempt.call]:
            self.threads.start(on_threads)
        if reply.held is not None:
            self._reconcile(reply.held, reply.revoked)
        if reply.again == 0 or len(reply.assignments) == free:
            self._may_have_work = True
        elif reply.again is not None and reply.again < 1:  # past that, the supervisor's next tick will do
            self._loop.call_later(reply.again, self._receive, "work")

    def _reconcile(self, held: set[str], revoked: set[str]) -> None:
        for token in self.running.keys() - held:
            self._watchdog.stop(self.running[token], interrupted(token))
        # Redis has forgotten how these ended, as it can in a failover, or waits to hear that they have stopped.
        self._done += map(interrupted, (held | revoked) - self.running.keys() - {report[1] for report in self._done})

    async def _persist(self, call: Callable[[], Exchange]) -> Exchange:
        pause = 0.0
        while True:
            try:
                # A thread would double the time of a hop, so it is used only when there is a handler to hold up.
                return await self._loop.run_in_executor(self._caller, call) if self.running or pause else call()
            except Exception as error:  # of any kind, since ending the process would lose finished work
                if not pause:
                    log.warning("Handlers carry on, and will be reported later. %s", error)
                pause = min(pause * 2 + 0.02, 1.0)
                await asyncio.sleep(pause)

    def _start(self, assignment: Assignment) -> Attempt | None:
        if (session := session_of(assignment.token)) != self._session.id:
            self._elsewhere, self._handed_over = self._elsewhere + 1, self._handed_over + 1
            self._tell("alone", session, assignment.handler)
            return None
        try:
            runnable = self._handlers[assignment.handler]
        except KeyError:  # a process of its own loads the handlers afresh
            self._done.append(assignment.failed("Its process no longer offers the handler.", None, True))
            return None
        attempt = self.running[assignment.token] = Attempt(assignment, runnable, self._services, self._watchdog)
        if runnable.is_async:
            attempt.task = asyncio.Task(self._run(attempt), loop=self._loop, context=self._variables.copy())
        return attempt

    async def _run(self, attempt: Attempt) -> None:
        await attempt.run_async()
        self._finish(attempt)

    def _release(self, attempt: Attempt) -> None:
        """A stopped attempt is reported once it has ended and the watchdog has released it, in either order."""
        if attempt in self._quiet:
            self._quiet.discard(attempt)
            self._stopping.discard(attempt)
            self._record(attempt)
        else:
            self._quiet.add(attempt)

    def _finish(self, attempt: Attempt) -> None:
        return self._record(attempt) if attempt.stopped is None else self._release(attempt)

    def _record(self, attempt: Attempt) -> None:
        self._last_length = time.monotonic() - attempt.began
        self._busy_seconds += self._last_length
        if report := attempt.report:
            self._done.append(report)
            self._counts[report[2]] += 1
            if report[2] == "completed" and log.isEnabledFor(logging.DEBUG):
                attempt.log(logging.DEBUG, "completed")
        del self.running[attempt.assignment.token]
        self._may_have_work = True
        self._woken.set()
