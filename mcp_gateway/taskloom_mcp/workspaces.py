"""What a gateway keeps for each workspace that it serves. None of it is state: all can be made again."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from taskloom_core import Orchestrator, StoreError
from taskloom_core.claiming.client_presence import Client
from taskloom_core.projects.places import NOWHERE, Place
from taskloom_core.projects.settings import Settings
from taskloom_core.serving.served_workspace import ServedWorkspace
from taskloom_core.store.connection import Server
from taskloom_mcp.events.hub import Hub
from taskloom_mcp.events.waits import Waits
from taskloom_mcp.threads import Threads


@dataclass(frozen=True)
class Workspace:
    served: ServedWorkspace
    hub: Hub
    waits: Waits
    threads: Threads


class Workspaces:
    """Given no `server`, it connects on first use, so that a gateway can start while Redis is away."""

    def __init__(
        self,
        settings: Settings,
        warm_ups: Iterable[Callable[[Orchestrator], None] | None] = (),
        client: Client | None = None,
        server: Server | None = None,
    ) -> None:
        self._warm_ups, self._client = [*filter(None, warm_ups)], client
        self._settings, self._loop = settings, asyncio.get_running_loop()
        self._server = server
        self._open: dict[str, Workspace] = {}
        self._connecting, self._resources = threading.Lock(), ExitStack()
        # Opening a workspace reads it, which waits while it is paused. So no two share a lock or a thread.
        self._opening = defaultdict[str, threading.Lock](threading.Lock)
        self._threads = defaultdict[str, Threads](Threads)

    @property
    def server(self) -> Server:
        with self._connecting:
            self._server = self._server or Server.open(self._settings)
            return self._server

    async def get(self, name: str) -> Workspace:
        return self._open.get(name) or await self._threads[name].run(self._connect, name, self._opening[name])

    def _connect(self, name: str, opening: threading.Lock) -> Workspace:
        with opening:
            if name not in self._open:
                place = Place.of(self._settings) if name == self._settings.workspace else NOWHERE
                served = ServedWorkspace(self.server, name, place)
                hub, threads = Hub(served.feed(), self._loop), self._threads[name]
                self._resources.enter_context(served.sweeper())
                if self._client:
                    self._resources.enter_context(served.presence(self._client))
                self._open[name] = Workspace(served, hub, Waits(hub, threads), threads)
                threading.Thread(target=self._warm_up, args=[served], daemon=True).start()
            return self._open[name]

    def _warm_up(self, served: ServedWorkspace) -> None:
        for warm_up in self._warm_ups:
            with suppress(StoreError):
                warm_up(served.tasks(self._settings.user))

    def close(self) -> None:
        self._resources.close()
