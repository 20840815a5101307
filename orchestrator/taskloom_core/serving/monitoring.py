"""A server's health and figures. A monitor wants a prompt answer, so nothing here waits out an outage or a pause."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from taskloom_core.model.errors import StoreError
from taskloom_core.reading import handler_catalog
from taskloom_core.serving.paused_workspaces import HurriedEngine, PausedError
from taskloom_core.store.connection import Server


class Figures(NamedTuple):
    metrics: dict[str, Any]  # as lua/reads/metrics.lua gives them
    queues: list[tuple[str, int, int, int]]  # see handler_catalog.queues


class Monitor:
    def __init__(self, server: Server, workspace: str) -> None:
        self._engine = HurriedEngine(server, workspace)

    def is_reachable(self) -> bool:
        try:
            self._engine.persist(self._engine.redis.ping)
        except StoreError:
            return False
        return True

    def figures(self) -> Iterator[tuple[str, Figures | None]]:
        """Each workspace on the server, with None if a wide operation has paused it."""
        for workspace in self._engine.workspaces():
            engine = HurriedEngine(self._engine.server, workspace)
            try:
                found = Figures(engine.read("metrics", {}), engine.run(handler_catalog.queues(engine.store)))
            except PausedError:
                found = None
            yield workspace, found
