"""Runs the sweep in the background. Every gateway and worker has one; there is no leader."""

import logging
import threading
import time
from typing import Self

from taskloom_core.model.errors import TaskloomError
from taskloom_core.store import library_versions
from taskloom_core.store.engine import Engine, Runnable
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps

INTERVAL = 1.0
_TIDY_SECONDS = library_versions.KEPT_SECONDS / 10
log = logging.getLogger("taskloom.sweep")


@Runnable
def sweep(store: Store) -> Steps[float | None]:
    """Sweep until nothing is left. Returns the seconds until the next task is due, if any is."""
    while (again := (yield from store.write("sweep", {})).get("again")) == 0:
        pass
    return None if again is None else again / 1000


class Sweeper:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._wake, self._stopped = engine, threading.Event(), False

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
                due = sweep(self._engine)
            except TaskloomError as error:
                log.debug("Could not sweep: %s", error)
            except Exception:  # timers and lapsed leases depend on this thread
                log.exception("Could not sweep.")
            self._wake.wait(min(due or INTERVAL, INTERVAL))
            self._wake.clear()
