"""One worker: it keeps a child running handlers, renews that child's lease and enforces its deadlines."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from orchestrator import InvalidInputError, TaskloomError
from orchestrator.engine import Engine
from orchestrator.session import Session, queue_names
from orchestrator.settings import Settings
from orchestrator.sweeper import Sweeper
from workers import awake
from workers.child_process import ChildProcess, Options
from workers.presence import RqWorker

log = logging.getLogger("taskloom.worker")

TICK = 1.0


class Supervisor:
    """Everything happens on the thread that calls `run`. Other threads only add to its inbox."""

    def __init__(self, engine: Engine, settings: Settings, options: Options, sweeper: Sweeper) -> None:
        self._engine, self._settings, self._options, self._sweeper = engine, settings, options, sweeper
        self.name = f"{socket.gethostname().split('.')[0][:24]}-{secrets.token_hex(3)}"
        self.started = threading.Event()  # it is taking tasks, or has given up
        self._inbox: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
        self._owed: list[Callable[[], None]] = []  # calls to make when Redis is back
        self._draining = self._ended = self._away = False
        self._ticked = awake.now()
        self._child: ChildProcess
        self._rq: RqWorker

    def hear(self, *message: object) -> None:
        self._inbox.put((None, *message))

    def run(self) -> None:
        self._spawn()
        try:
            patient = Engine(self._engine.server, self._engine.workspace)
            bell, checkout = self._child.session.bell, self._engine.place.checkout_id or ""
            self._rq = patient.persist(partial(RqWorker, patient.redis, self.name, self.hear, bell, checkout))
            self._supervise()
        finally:
            self._child.kill()
            with suppress(TaskloomError, AttributeError):
                self._engine.persist(self._rq.close)
                self._pay()

    def _supervise(self) -> None:
        next_tick = 0.0
        while not self._ended:
            try:
                sender, kind, *details = self._inbox.get(timeout=max(0, next_tick - time.monotonic()))
                if sender in (None, self._child.session.id):
                    getattr(self, f"_on_{kind}")(*details)
            except Empty:
                pass
            if time.monotonic() >= next_tick and not self._ended:
                self._tick()
                next_tick = time.monotonic() + TICK
            # Only with an empty inbox, where word that the handler has stopped may be waiting.
            if self._inbox.empty() and not self._ended and (failures := self._child.deadlines.overdue()) is not None:
                log.warning("A handler did not stop when told to, so its process is being replaced.")
                self._replace(failures=failures)

    def _spawn(self) -> None:
        session = Session(self._engine, self.name, ())
        self._child = ChildProcess(
            self._settings, session, self._options, lambda message: self._inbox.put((session.id, *message))
        )

    def _replace(self, *, lost: bool = False, failures: dict[str, str] | None = None) -> None:
        ending = self._child.kill()
        if lost:
            log.warning("The process that runs handlers %s.", ending)
        problem = f"Its worker process {ending}." if lost else ""
        self._owed.append(partial(self._child.session.retire, problem, failures))
        self._ended = self._draining
        if not self._ended:
            self._spawn()
            self._tick()

    def _pay(self) -> None:
        while self._owed:
            self._owed[0]()
            del self._owed[0]

    def _tick(self) -> None:
        if self._child.has_ended() and self._inbox.empty():  # a process that it forked may hold the link open
            self._inbox.put((self._child.session.id, "closed"))
        paused, now = self._child.is_paused(), awake.now()
        if paused:
            self._child.deadlines.postpone(now - self._ticked)
        self._ticked = now
        try:
            self._pay()
            if self._child.descriptions is not None and not paused:
                self._renew(self._child, self._child.descriptions)
        except TaskloomError as error:
            if not self._away:
                log.warning("Can't renew the lease, and will keep trying. %s", error)
            self._away = True
        else:
            if self._away:
                log.info("Redis is back.")
            self._away = False

    def _renew(self, child: ChildProcess, descriptions: dict[str, str]) -> None:
        earlier, child.pulse = child.pulse, (pulse := child.session.renew())
        # A bell can be lost, and a child that one handler holds up can't ask for itself.
        for token in pulse.revoked_since(earlier) if earlier else ():
            child.revoke(token)
        if child.enlisted and not pulse.alive:
            child.revoke(child.session.id)  # no handler has this token, so the child checks them all
        if not (pulse.alive and child.enlisted):
            child.session.enlist(descriptions, self._settings.limits)
        if not child.enlisted:
            self._engine.persist(partial(self._rq.offer, queue_names(self._engine.workspace, child.session.handlers)))
            self._engine.announce("workers")
            child.enlisted = True
            child.send("enlisted")
            log.info(
                "Worker %s runs %s in %d slots.", self.name, ", ".join(descriptions) or "nothing", self._options.slots
            )
            self.started.set()
        self._engine.persist(partial(self._rq.beat, pulse))
        child.send("tick", pulse.running)
        if pulse.waiting:
            child.send("work")

    # From the child

    def _on_ready(self, descriptions: dict[str, str]) -> None:
        self._child.descriptions, self._child.session.handlers = descriptions, list(descriptions)
        self._child.enlisted = False
        self._tick()

    def _on_refused(self, problem: str) -> None:
        if not self.started.is_set():
            raise InvalidInputError(problem)
        log.error("%s Trying again.", problem)

    def _on_closed(self) -> None:
        if self._child.descriptions is None and not self.started.is_set():
            raise InvalidInputError(f"The process that loads handlers {self._child.kill()} before it was ready.")
        if self._child.descriptions is None:
            time.sleep(TICK)  # it may die again at once
        self._replace(lost=not self._child.drained)

    def _on_drained(self) -> None:
        self._child.drained = True

    def _on_watch(self, token: str, seconds: float, error: str | None) -> None:
        self._child.deadlines.watch(token, seconds, error)

    def _on_defer(self) -> None:
        self._child.deadlines.defer()

    def _on_clear(self, token: str) -> None:
        self._child.deadlines.clear(token)

    def _on_counts(self, completed: int, failed: int, seconds: float) -> None:
        self._rq.tally(completed, failed, seconds)

    # From Redis

    def _on_bell(self, kind: str, subject: str) -> None:
        if kind == "timer":
            self._sweeper.wake()
        elif kind == "listening" or (kind == "work" and subject in self._child.session.handlers):
            self._child.send("work")
        elif kind == "revoked" and subject.startswith(self._child.session.id):
            self._child.revoke(subject)

    def _on_command(self, command: str, job: str | None) -> None:
        if command == "shutdown":
            self._on_shutdown(cold=self._draining)
        elif command == "kill-horse":
            self._replace(lost=True)
        elif command in ("stop-job", "stop-execution") and job:
            self._child.send("stop", self._child.session.token_start(job))

    def _on_shutdown(self, cold: bool) -> None:
        """Warm lets running handlers finish. Cold gives their tasks back, at no cost to them."""
        self._draining = True
        if cold or not self._child.enlisted:
            self._replace()
        else:
            self._child.send("drain")
            log.info("Worker %s will finish its running tasks and stop.", self.name)
