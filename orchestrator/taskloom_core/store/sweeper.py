"""Runs the sweep in the background. Every gateway and worker has one; there is no leader."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from taskloom_core.model.errors import ConflictError, NotFoundError, TaskloomError
from taskloom_core.store import library_versions
from taskloom_core.store.engine import Engine, Runnable
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps

INTERVAL = 1.0
_TIDY_SECONDS = library_versions.KEPT_SECONDS / 10
log = logging.getLogger("taskloom.sweep")


Chores = Callable[[Store, dict[str, Any]], Steps[None]]


@Runnable
def sweep(store: Store, chores: Chores | None = None) -> Steps[float | None]:
    """Sweep until nothing is left. Returns the seconds until the next task or schedule is due, if any is."""
    while True:
        found = yield from store.write("sweep", {"does_chores": bool(chores)})
        for number in found.get("requeued", ()):
            try:
                yield from store.write("update", {"id": number, "user": "rq", "via": "http", "state": "retried"})
            except (ConflictError, NotFoundError) as error:
                log.warning("t%s was requeued through RQ, and is not retried. %s", number, error)
        if chores:
            yield from chores(store, found)
        if found.get("again") != 0 and "due" not in found:
            waits = [found[name] / 1000 for name in ("again", "next_tick") if name in found]
            return min(waits, default=None)


class Sweeper:
    """`chores` come from a higher layer."""

    def __init__(self, engine: Engine, chores: Chores | None = None) -> None:
        self._engine, self._chores, self._wake, self._stopped = engine, chores, threading.Event(), False

    def __enter__(self) -> Self:
        threading.Thread(target=self._run, name="sweeper", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    def _run(self) -> None:
        tidied = time.monotonic()
        while not self._stopped:
            due = None
            try:
                if time.monotonic() > tidied + _TIDY_SECONDS:
                    tidied = time.monotonic()
                    self._engine.run(library_versions.remove_unused())
                due = sweep(self._engine, self._chores)
            except TaskloomError as error:
                log.debug("Could not sweep: %s", error)
            except Exception:  # timers and lapsed leases depend on this thread
                log.exception("Could not sweep.")
            self._wake.wait(min(due or INTERVAL, INTERVAL))
            self._wake.clear()
