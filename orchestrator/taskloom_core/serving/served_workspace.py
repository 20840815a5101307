"""One workspace, for a process that serves it to many users."""

from taskloom_core.automation import chores
from taskloom_core.claiming.client_presence import Client, Presence
from taskloom_core.client import Orchestrator
from taskloom_core.model.field_types import Via
from taskloom_core.projects.places import NOWHERE, Place
from taskloom_core.serving.gateway_shared_state import SharedFlag, SharedSet
from taskloom_core.serving.paused_workspaces import TurnTakingEngine
from taskloom_core.store.connection import Server
from taskloom_core.store.event_feed import Feed
from taskloom_core.store.sweeper import Sweeper
from taskloom_core.todos.private_lists import Kind, Space


class ServedWorkspace:
    def __init__(self, server: Server, name: str, place: Place = NOWHERE) -> None:
        self._engine = TurnTakingEngine(server, name, place)

    def tasks(
        self, user: str, client: Client | None = None, *, most_bytes: int | None = None, via: Via = "mcp"
    ) -> Orchestrator:
        return Orchestrator(self._engine, user, client, most_bytes=most_bytes, via=via)

    def private_space(self, user: str, kind: Kind) -> Space:
        return Space(self._engine, user, kind)

    def feed(self) -> Feed:
        return Feed(self._engine)

    def sweeper(self) -> Sweeper:
        return Sweeper(self._engine, chores.do)

    def presence(self, client: Client) -> Presence:
        return Presence(self._engine, client)

    def shared_flag(self, topic: str, kept_seconds: int) -> SharedFlag:
        return SharedFlag(self._engine, topic, kept_seconds)

    def shared_set(self, topic: str, kept_seconds: int) -> SharedSet:
        return SharedSet(self._engine, topic, kept_seconds)
