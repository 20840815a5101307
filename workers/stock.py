"""What a plain `rq worker` calls for a ticket. It claims, runs and reports through the same code as ours."""

import asyncio
import os
import threading
from contextlib import suppress
from typing import Any

from rq import get_current_job

from orchestrator import TaskloomError
from orchestrator.connection import Server
from orchestrator.engine import Engine
from orchestrator.places import Place
from orchestrator.session import Session, workspace_of
from orchestrator.settings import Settings
from workers import offered
from workers.deadlines import Deadlines
from workers.outcomes import HandlerError
from workers.slots import Slots
from workers.supervisor import TICK

_FAILED_TICKET_LIFE = 7 * 86_400


class _Keeper:
    """Stands in for the supervisor, on a thread."""

    def __init__(self, session: Session) -> None:
        self._session, self._deadlines, self.finished = session, Deadlines(), threading.Event()

    def tell(self, kind: str, *details: Any) -> None:
        if kind != "counts":
            getattr(self._deadlines, kind)(*details)

    def keep(self, slots: Slots, loop: asyncio.AbstractEventLoop) -> None:
        while not self.finished.wait(TICK):
            failures = self._deadlines.overdue()
            with suppress(TaskloomError, RuntimeError):
                if failures is None:
                    self._session.renew(show_jobs=False)
                    loop.call_soon_threadsafe(slots.receive, "tick", 1)
                else:
                    self._session.retire("", failures)
            if failures is not None:
                os._exit(1)  # RQ starts another horse


async def _run(server: Server, worker: str, job: str) -> str | None:
    settings = Settings.load(as_named=True)
    settings.enter_project()
    engine = Engine(server, workspace_of(job), place=Place.of(settings))
    async with offered.handlers(settings) as handlers:
        session = Session(engine, worker, list(handlers))
        session.enlist(handlers.descriptions(), settings.limits)
        keeper = _Keeper(session)
        slots = Slots(session, handlers, 1, keeper.tell)
        threading.Thread(target=keeper.keep, args=[slots, asyncio.get_running_loop()], daemon=True).start()
        try:
            await slots.run(job)
        finally:
            keeper.finished.set()
            session.retire()
        return slots.last_error


def run_ticket() -> None:
    """Handlers come from taskloom.toml in the working directory, or the file that TASKLOOM_CONFIG names."""
    job = get_current_job()
    assert job, "only an RQ worker calls this"
    job.failure_ttl = _FAILED_TICKET_LIFE
    if asyncio.run(_run(Server(job.connection, "the RQ worker's URL"), job.worker_name or "rq", job.id)):
        # Without the error itself, since rq-dashboard would render that as HTML.
        raise HandlerError(f"The attempt failed. For the error: taskloom show {job.description}")
