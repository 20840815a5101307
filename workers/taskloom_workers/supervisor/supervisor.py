"""One worker: it keeps children running handlers, renews their leases, and kills one when that is needed.

One shared child takes new work. Beside it there may be retired ones, which are finishing their healthy tasks while a
stopped handler lingers, and ones that run a task alone. Under a plain `rq worker` there is only the first child, which
runs one ticket.
"""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from taskloom_core import ConflictError, InvalidInputError, TaskloomError
from taskloom_core.automation import project_file
from taskloom_core.claiming.worker_session import Pulse, Report, Session, queue_names, session_of
from taskloom_core.projects.settings import Settings
from taskloom_core.store.engine import Engine
from taskloom_core.store.sweeper import Sweeper
from taskloom_workers.rq.registration import RqWorker
from taskloom_workers.supervisor import awake_clock, edits, rivals
from taskloom_workers.supervisor.child_handle import ChildProcess, Options
from taskloom_workers.supervisor.moved_checkout import has_moved

log = logging.getLogger("taskloom.worker")

TICK = 1.0
_SECONDS_IDLE = 30.0  # for which a process that ran a task alone is kept for the next
_SECONDS_TO_QUIT, _SECONDS_FOR_ATEXIT = 2.0, 10.0


class Supervisor:
    """Everything happens on the thread that calls `run`. Other threads only add to its inbox."""

    def __init__(
        self, engine: Engine, settings: Settings, options: Options, sweeper: Sweeper | None, name: str | None = None
    ) -> None:
        self._engine, self._settings, self._options, self._sweeper = engine, settings, options, sweeper
        self.name = name or f"{socket.gethostname().split('.')[0][:24]}-{secrets.token_hex(3)}"
        self.started = threading.Event()  # it is taking tasks, or has given up
        self._inbox: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
        self._unsent: list[Callable[[], None]] = []  # calls to make when Redis is back
        self.has_seen_failure = False  # an attempt has failed, or a child has not ended in good order
        self._draining, self._away = bool(options.ticket), False
        self._ticked = awake_clock.now()
        self._children: list[ChildProcess] = []
        self._shared: ChildProcess | None = None  # the one that takes new work
        self._rq: RqWorker | None = None  # a plain `rq worker` keeps its own registration
        self._refusal: str | None = None  # why its handlers can't be loaded just now

    def hear(self, *message: object) -> None:
        self._inbox.put((None, *message))

    def run(self) -> None:
        bell = self._start_shared().bell
        try:
            if not self._options.ticket:
                patient = Engine(self._engine.server, self._engine.workspace)
                checkout = self._engine.place.checkout_id or ""
                self._rq = patient.persist(partial(RqWorker, patient.redis, self.name, self.hear, bell, checkout))
            self._supervise()
            if self._has_moved():
                raise ConflictError(
                    f"{self._settings.directory} has been moved or removed. Start the worker again in it."
                )
        finally:
            for child in self._children:
                child.kill()
            with suppress(Exception):
                if self._rq:
                    self._engine.persist(self._rq.close)
                self._send_unsent()

    def _has_moved(self) -> bool:
        return has_moved(self._settings.directory, self._options.identity)

    def _supervise(self) -> None:
        next_tick = 0.0
        while self._children:
            try:
                child, kind, *details = self._inbox.get(timeout=max(0, next_tick - time.monotonic()))
                if child is None:
                    getattr(self, f"_on_{kind}")(*details)
                elif child in self._children:
                    child.deadlines.hear()
                    getattr(self, f"_on_{kind}")(child, *details)
            except Empty:
                pass
            if time.monotonic() >= next_tick and self._children:
                self._tick()
                next_tick = time.monotonic() + TICK
            # Only with an empty inbox, where word that a handler has stopped may be waiting.
            for child in [*self._children] if self._inbox.empty() else ():
                self._kill_if_overdue(child)

    def _kill_if_overdue(self, child: ChildProcess) -> None:
        if child.kill_at and awake_clock.now() > child.kill_at:
            self._end(child)
        elif (reports := child.deadlines.verdict(set(child.pulse.tokens.split() if child.pulse else ()))) is not None:
            log.warning("A handler holds the interpreter and can't be stopped, so its process is being replaced.")
            self._end(child, reports, problem="was held up by one of its handlers")

    def _start_child(self, session: Session | None) -> ChildProcess:
        child = ChildProcess(
            self._settings, self.name, session, self._options, lambda *sent: self._inbox.put((sent[0], *sent[1]))
        )
        self._children.append(child)
        return child

    def _start_shared(self) -> Session:
        if not self._settings.redis_url and not self._options.ticket:
            self._reread_settings()
        session = Session(self._engine, self.name, ())
        self._shared = self._start_child(session)
        return session

    def _reread_settings(self) -> None:
        self._options = self._options._replace(file_stamp=edits.stamp(self._settings.file))
        try:
            self._settings = self._settings.reread()
        except TaskloomError as error:
            log.error("%s The worker runs nothing until that is mended.", error)
            self._settings = self._settings.model_copy(update={"handlers": [], "commands": {}, "mcp_servers": {}})
            return
        try:
            if self.started.is_set():
                project_file.store(self._engine, self._settings)
        except TaskloomError as error:
            log.error("%s The schedules, hooks and retention stay as they were.", error)

    def _replace_if_shared(self, child: ChildProcess) -> None:
        if child is self._shared:
            self._shared = None
            if not (self._draining or self._has_moved()):
                self._start_shared()
        self._share_slots()

    def _share_slots(self) -> None:
        """Tell the shared child how many of the worker's slots are in use in its other processes."""
        if shared := self._shared:
            others = [child for child in self._children if child is not shared and child.session]
            in_use = sum(child.healthy_tasks if child.is_shared else 1 for child in others)
            shared.send("elsewhere", in_use, shared.tasks_handed_over)

    def _end(self, child: ChildProcess, reports: Sequence[Report] = (), problem: str | None = None) -> None:
        """Kill a child. With a `problem`, which is "" if it died by itself, what it still holds is lost."""
        ending = child.kill()
        self._children.remove(child)
        self.has_seen_failure |= not child.drained
        if problem == "":
            log.warning("A process that runs handlers %s.", ending)
        self._close_session(child, reports, "" if problem is None else f"Its worker process {problem or ending}.")
        self._replace_if_shared(child)

    def _close_session(self, child: ChildProcess, reports: Sequence[Report] = (), problem: str = "") -> None:
        if session := child.session:
            self._unsent += [partial(session.report, [report]) for report in reports]
            self._unsent.append(
                partial(session.retire, problem, was_shared=child.is_shared and not self._options.ticket)
            )
            with suppress(Exception):  # the next tick tries again
                self._send_unsent()
        child.session = child.pulse = None

    def _send_unsent(self) -> None:
        while self._unsent:
            self._unsent[0]()
            del self._unsent[0]

    def _tick(self) -> None:
        if not self._draining and self._has_moved():
            self._on_shutdown(cold=False)
        now, awake_children = awake_clock.now(), []
        for child in self._children:
            if child.has_ended() and self._inbox.empty():  # a process that it started may hold the link open
                self._inbox.put((child, "closed"))
            if child.is_paused():
                child.deadlines.postpone(now - self._ticked)
                continue
            awake_children.append(child)
            child.send("ping")
            if not child.session and now - child.idle_since > _SECONDS_IDLE:
                self._dismiss(child)
        self._ticked = now
        try:
            self._send_unsent()
            if (pulses := [*filter(None, map(self._renew, awake_children))]) and self._rq:
                busiest = max(pulses, key=lambda pulse: pulse.running)
                self._engine.persist(partial(self._rq.beat, busiest))
        except Exception as error:  # of any kind, since the children would die with this process
            if not self._away:
                log.warning("Can't renew the lease, and will keep trying. %s", error)
            self._away = True
        else:
            if self._away:
                log.info("Redis is back.")
            self._away = False

    def _renew(self, child: ChildProcess) -> Pulse | None:
        if not (session := child.session) or (child.is_shared and child.descriptions is None):
            return None
        earlier, child.pulse = child.pulse, (pulse := session.renew(show_jobs=bool(self._rq) and child is self._shared))
        # A bell can be lost, and a child that one handler holds up can't ask for itself.
        for token in pulse.revoked_since(earlier) if earlier else ():
            child.revoke(token)
        if not pulse.alive and (child.enlisted or not child.is_shared):
            child.revoke(session.id)  # no handler has this token, so the child checks them all
        if child is self._shared and child.descriptions is not None:
            self._enlist(child, session, child.descriptions, pulse)
        child.send("tick", pulse.running)
        if pulse.waiting:
            child.send("work")
        return pulse

    def _enlist(self, child: ChildProcess, session: Session, descriptions: dict[str, str], pulse: Pulse) -> None:
        if not (pulse.alive and child.enlisted):
            session.enlist(descriptions, self._settings.limits)
        if child.enlisted:
            return
        if self._rq:
            self._engine.persist(
                partial(self._rq.offer, queue_names(self._engine.workspace, session.handlers), child.files)
            )
            self._engine.announce("workers")
        child.enlisted = True
        self._share_slots()
        child.send("enlisted")
        log.info("Worker %s runs %s in %d slots.", self.name, ", ".join(descriptions) or "nothing", self._options.slots)
        self.started.set()

    def _dismiss(self, child: ChildProcess) -> None:
        """It ends in good order if it has nothing running, and is killed otherwise."""
        if not child.kill_at:
            child.kill_at = awake_clock.now() + _SECONDS_TO_QUIT
            child.send("quit")

    # From a child

    def _on_ready(self, child: ChildProcess, descriptions: dict[str, str], files: dict[str, str]) -> None:
        assert child.session
        if self._rq and self._options.refuses_rivals and not (self.started.is_set() or self._settings.redis_url):
            rivals.require_none(files, partial(self._engine.persist, self._rq.neighbours_files))
        child.files = files
        child.descriptions, child.session.handlers, child.enlisted = descriptions, list(descriptions), False
        self._refusal = None
        self._tick()

    def _on_refused(self, _child: ChildProcess, problem: str) -> None:
        if not self.started.is_set():
            raise InvalidInputError(problem)
        if problem != self._refusal:
            log.error("%s Trying again.", problem)
        self._refusal = problem
        if self._rq:  # so that a group's status says that no worker offers its handlers
            with suppress(Exception):
                self._rq.offer([], {})

    def _on_closed(self, child: ChildProcess) -> None:
        if child.is_shared and child.descriptions is None:
            if not self.started.is_set():
                raise InvalidInputError(f"The process that loads handlers {child.kill()} before it was ready.")
            time.sleep(TICK)  # it may die again at once
        self._end(child, problem=None if child.drained else "")

    def _on_drained(self, child: ChildProcess) -> None:
        child.drained, child.kill_at = True, awake_clock.now() + _SECONDS_FOR_ATEXIT

    def _on_alive(self, _child: ChildProcess) -> None:
        """Any message shows that."""

    def _on_watch(self, child: ChildProcess, token: str, seconds: float, report: Report) -> None:
        child.deadlines.watch(token, seconds, report)

    def _on_clear(self, child: ChildProcess, token: str) -> None:
        child.deadlines.clear(token)

    def _on_counts(self, _child: ChildProcess, completed: int, failed: int, seconds: float) -> None:
        self.has_seen_failure |= failed > 0
        if self._rq:
            self._rq.tally(completed, failed, seconds)

    def _on_retiring(self, child: ChildProcess, healthy_tasks: int) -> None:
        if child is self._shared:
            log.warning("A handler did not stop when told to. Its process will end when its other tasks have.")
        self._on_finishing(child, healthy_tasks)

    def _on_outdated(self, _sender: ChildProcess, file: str) -> None:
        log.info("%s has changed, so the handlers are being loaded again.", file)
        for child in self._children:
            child.is_outdated = True
            if not child.session:
                self._dismiss(child)

    def _on_finishing(self, child: ChildProcess, tasks: int) -> None:
        child.healthy_tasks = tasks
        self._replace_if_shared(child)

    def _on_spent(self, child: ChildProcess, reports: list[Report]) -> None:
        self._end(child, reports)

    def _on_alone(self, sender: ChildProcess, session_id: str, handler: str) -> None:
        for one in self._children:
            if not one.session and edits.first_edited(one.stamps):
                self._dismiss(one)
        idle = (one for one in self._children if not (one.session or one.kill_at or one.has_ended()))
        child = next(idle, None) or self._start_child(None)
        child.session = Session(self._engine, self.name, (), session_id)
        child.send("run", session_id, handler)
        sender.tasks_handed_over += 1
        self._share_slots()

    def _on_finished(self, child: ChildProcess, is_reusable: bool, stamps: dict[str, edits.Stamp]) -> None:
        self._close_session(child)
        child.idle_since, child.stamps = awake_clock.now(), stamps
        self._share_slots()
        if self._draining or child.is_outdated or not is_reusable:
            self._dismiss(child)

    # From Redis, and from the process's own signals

    def _on_bell(self, kind: str, subject: str) -> None:
        shared = self._shared
        if kind == "timer" and self._sweeper:
            self._sweeper.wake()
        elif kind == "revoked":
            for child in self._children:
                if child.session and child.session.id == session_of(subject):
                    child.revoke(subject)
        elif shared and shared.session and (kind == "listening" or subject in shared.session.handlers):
            shared.send("work")

    def _on_command(self, command: str, job: str | None) -> None:
        if command == "shutdown":
            self._on_shutdown(cold=self._draining)
        for child in [*self._children]:
            if command == "kill-horse":
                self._end(child, problem="")
            elif command in ("stop-job", "stop-execution") and job and child.session:
                child.send("stop", child.session.token_start(job))

    def _on_shutdown(self, cold: bool) -> None:
        """Warm lets running handlers finish. Cold gives their tasks back, at no cost to them."""
        self._draining = True
        for child in [*self._children]:
            if child.is_shared and child.descriptions is None:
                self._end(child)
            elif cold or not child.session:
                self._dismiss(child)
            elif child.is_shared:
                child.send("drain")
        if self._children and not cold:
            log.info("Worker %s will finish its running tasks and stop.", self.name)
