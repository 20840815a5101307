"""What a plain `rq worker` calls for a ticket. It claims, runs and reports through the same code as ours."""

import os
import threading
from contextlib import closing, suppress
from typing import Any

from rq import get_current_job

from taskloom_core import TaskloomError
from taskloom_core.claiming.worker_session import Session, handler_of, workspace_of
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine
from taskloom_workers.handlers import registry
from taskloom_workers.handlers.outcomes import HandlerError
from taskloom_workers.runtime import process_setup
from taskloom_workers.runtime.slots import Slots
from taskloom_workers.supervisor import reaper
from taskloom_workers.supervisor.supervisor import TICK

_FAILED_TICKET_LIFE = 7 * 86_400


def _run(server: Server, worker: str, job: str, handler: str) -> str | None:
    """Returns the attempt's error, if it failed."""
    settings = Settings.load(as_named=True)
    settings.enter_project()
    offer, finished = registry.load(settings), threading.Event()
    session = Session(Engine(server, workspace_of(job), place=Place.of(settings)), worker, ())

    def hear(kind: str, *details: Any) -> None:
        if kind == "spent":  # the handler would not stop. RQ starts another process.
            reaper.kill_descendants(os.getpid())
            with suppress(TaskloomError):
                session.report(*details)
                session.retire()
            os._exit(1)

    def keep_lease() -> None:
        while not finished.wait(TICK):
            with suppress(TaskloomError, RuntimeError):
                session.renew(show_jobs=False)
                slots.hear("tick", 1)

    def enlist() -> None:
        session.handlers = list(offer)
        session.enlist(offer.descriptions(), settings.limits)
        threading.Thread(target=keep_lease, daemon=True).start()

    with closing(process_setup.new_loop(1)) as loop:
        slots = Slots(loop, session, offer, 1, hear)
        try:
            process_setup.run_one(loop, slots, offer, settings, handler, job=job, on_offer=enlist)
        finally:
            finished.set()
            session.retire()
    return slots.last_error


def run_ticket() -> None:
    """Handlers come from the nearest taskloom.toml, or the file that TASKLOOM_CONFIG names."""
    job = get_current_job()
    assert job, "only an RQ worker calls this"
    job.failure_ttl = _FAILED_TICKET_LIFE
    if _run(Server(job.connection, "the RQ worker's URL"), job.worker_name or "rq", job.id, handler_of(job.origin)):
        # Without the error itself, since rq-dashboard would render that as HTML.
        raise HandlerError(f"The attempt failed. For the error: taskloom show {job.description}")
