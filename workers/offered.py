"""Gathers the handlers that the operator has set up. A task can run no other code."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from orchestrator import InvalidInputError
from orchestrator.settings import Settings
from workers import commands, environment, functions
from workers.runnable import Runnable

log = logging.getLogger("taskloom.worker")


class Offer(dict[str, Runnable]):
    """Handlers by name. It follows the tools of MCP servers as they come and go, and then calls `changed`."""

    def __init__(self) -> None:
        super().__init__()
        self.changed: Callable[[], None] | None = None
        self._names_by_server: dict[str, list[str]] = {}
        self._withdrawn: dict[str, Runnable] = {}

    def __missing__(self, name: str) -> Runnable:
        """A task can be claimed just as its tool is withdrawn. The server then gives the answer."""
        return self._withdrawn[name]

    def descriptions(self) -> dict[str, str]:
        return {name: runnable.describe() for name, runnable in self.items()}

    def set_tools(self, server: str, tools: list[Runnable]) -> None:
        before = self.descriptions()
        self._withdrawn |= {name: self.pop(name) for name in self._names_by_server.get(server, ())}
        offered = {tool.name: tool for tool in tools if tool.name not in self}
        self.update(offered)
        self._names_by_server[server] = list(offered)
        if self.changed and self.descriptions() != before:
            self.changed()


@asynccontextmanager
async def handlers(settings: Settings, mcp_patience: float | None = None) -> AsyncIterator[Offer]:
    """`mcp_patience` is how many seconds to wait for MCP servers before going on without them."""
    offer, inherited = Offer(), environment.inherited(settings)
    programs = [commands.runnable(name, command, inherited) for name, command in settings.commands.items()]
    for runnable in (*functions.load(settings.handlers), *programs):
        if offer.setdefault(runnable.name, runnable) is not runnable:
            raise InvalidInputError(f'Two handlers are named "{runnable.name}". Rename one.')
    async with AsyncExitStack() as stack:
        if settings.mcp_servers:
            from workers.mcp_servers import Connection

            connections = [
                Connection(name, server, partial(offer.set_tools, name))
                for name, server in settings.mcp_servers.items()
            ]
            for connection in connections:
                stack.push_async_callback(connection.close)
            await asyncio.wait(
                [asyncio.create_task(connection.tried()) for connection in connections], timeout=mcp_patience
            )
        for name in settings.limits.keys() - offer.keys():
            log.warning("[limits.%s] names no handler of this worker. It still applies to the fleet.", name)
        yield offer
