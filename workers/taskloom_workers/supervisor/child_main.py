"""A process in which handlers run. Its supervisor starts it, and it dies with the supervisor.

It is either shared, and claims tasks for its slots, or is given tasks that need a process of their own, one at a time.
Under a plain `rq worker` it runs one ticket.
"""

import asyncio
import atexit
import ctypes
import gc
import logging
import os
import signal
import sys
from contextlib import nullcontext
from functools import partial
from queue import SimpleQueue
from typing import Any

from taskloom_core import TaskloomError, logs
from taskloom_core.claiming.worker_session import Session
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine
from taskloom_workers.handlers import registry
from taskloom_workers.runtime import event_loops, forks, process_setup
from taskloom_workers.runtime.process_globals import ProcessGlobals
from taskloom_workers.runtime.process_state import ProcessState
from taskloom_workers.runtime.slots import Slots
from taskloom_workers.supervisor import reaper
from taskloom_workers.supervisor.child_handle import Options
from taskloom_workers.supervisor.edits import Edits
from taskloom_workers.supervisor.messages import Link
from taskloom_workers.supervisor.moved_checkout import has_moved

log = logging.getLogger("taskloom.worker")

_PR_SET_PDEATHSIG = 1


def _leave_to_supervisor(*_: object) -> None:
    """A service manager signals every process. The supervisor decides what follows."""


class _Child:
    def __init__(self, link: Link, settings: Settings, worker: str, log_level: int) -> None:
        self._link, self._settings, self._worker = link, settings, worker
        self._slots: Slots | None = None
        self._orders: SimpleQueue[list[Any]] = SimpleQueue()
        self._engine = Engine(Server.unchecked(settings), settings.workspace, patience=0, place=Place.of(settings))
        handlers = dict.fromkeys((signal.SIGTERM, signal.SIGINT), _leave_to_supervisor)
        forks.detach(handlers, [link.descriptor, reaper.descriptor()], self._engine.redis.connection_pool.reset)
        link.listen(self._hear)
        settings.enter_project()
        event_loops.hide_others_tasks()
        self._globals = ProcessGlobals()
        # On an external Redis, new code comes with a deployment.
        self._edits = None if settings.redis_url else Edits(settings.directory)
        with self._edits.loading() if self._edits else nullcontext():
            self._offer = registry.load(settings)
        logs.configure_beside_handlers(settings.log_format, log_level)

    def _hear(self, message: list[Any]) -> None:
        kind, slots = message[0], self._slots
        if kind == "closed":
            reaper.kill_group(os.getpid())
        elif kind == "ping":
            self._link.send("alive")
        elif kind in ("enlisted", "run"):
            self._orders.put(message)
        elif kind == "quit" and slots and slots.running:
            self._link.send("spent", slots.unreported())
        elif kind in ("drain", "quit"):
            self._orders.put(message)
            if slots:
                slots.drain()
        elif slots:
            slots.hear(*message)
        elif kind == "revoke":
            self._link.send("clear", message[1])

    def work(self, sharing: list[Any] | None) -> None:
        if not sharing:
            return self._take_turns()
        session, options = Session(self._engine, self._worker, (), sharing[0]), Options(*sharing[1:])
        return self._run_ticket(session, *options.ticket) if options.ticket else self._share(session, options)

    def _announce(self, session: Session) -> None:
        session.handlers = list(self._offer)
        session.note_directories(descriptions := self._offer.descriptions())
        self._link.send("ready", descriptions, self._offer.files(self._settings.file))

    def _is_outdated(self, options: Options, edits: Edits) -> bool:
        if has_moved(self._settings.directory, options.identity):
            return True
        if file := edits.edited_file():
            self._link.send("outdated", file)
        return bool(file)

    def _share(self, session: Session, options: Options) -> None:
        loop = process_setup.new_loop(options.slots, is_shared=True)
        session.alone = self._offer.needing_processes()
        slots = self._slots = Slots(loop, session, self._offer, options.slots, self._link.send)
        self._globals.settle(options.slots)
        slots.before_starts = self._globals.mend
        if edits := self._edits:
            edits.watch(self._settings.file, options.file_stamp)
            for server in self._settings.mcp_servers.values():
                edits.watch_scripts(server)
            slots.must_not_claim = partial(self._is_outdated, options, edits)

        async def serve() -> None:
            async with registry.connected(self._offer, self._settings.mcp_servers, options.mcp_patience):
                for name, limit in self._settings.limits.items():
                    if not self._offer.keys() >= {*(limit.handlers or [name])}:
                        log.warning("[limits.%s] names no handler of this worker. It still applies to the fleet.", name)
                for hook, handler in self._settings.hooks:
                    if handler and handler not in self._offer:
                        log.warning('The hook %s names "%s", which is no handler of this worker.', hook, handler)
                self._offer.changed = partial(self._announce, session)
                self._announce(session)
                gc.freeze()
                if (await asyncio.to_thread(self._orders.get))[0] == "enlisted":
                    await slots.run()

        event_loops.run(loop, serve())

    def _run_one(
        self, loop: asyncio.AbstractEventLoop, state: ProcessState, session: Session, handler: str, **options: Any
    ) -> None:
        handlers = process_setup.handlers_for_one(self._offer, handler, state)
        self._slots = Slots(loop, session, handlers, 1, self._link.send)
        process_setup.run_one(loop, self._slots, self._offer, self._settings, handler, **options)
        self._slots = None

    def _take_turns(self) -> None:
        loop = process_setup.new_loop(1, is_shared=False)
        state, edits = ProcessState(loop), self._edits
        while (order := self._orders.get())[0] == "run":
            _, session_id, handler = order
            self._run_one(loop, state, Session(self._engine, self._worker, (), session_id), handler)
            if edits:
                edits.note_imports()
            self._link.send("finished", state.restore(), edits.stamps.copy() if edits else {})

    def _run_ticket(self, session: Session, job: str, handler: str) -> None:
        def enlist() -> None:
            self._announce(session)
            self._orders.get()

        loop = process_setup.new_loop(1, is_shared=False)
        self._run_one(loop, ProcessState(loop), session, handler, job=job, on_offer=enlist)


def main() -> None:
    if sys.platform == "linux":  # works even while a handler holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _leave_to_supervisor)
    descriptor = int(sys.argv.pop())  # a handler's module may parse the arguments
    os.set_inheritable(descriptor, False)
    link = Link(descriptor)
    reaper.watch(os.getpid())
    _, packed, log_level, worker, sharing = link.receive()
    try:
        _Child(link, Settings.unpack(packed), worker, log_level).work(sharing)
        link.send("drained")
    except TaskloomError as error:
        link.send("refused", str(error))
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)  # a handler's stray thread must not keep the process alive


if __name__ == "__main__":
    main()
