"""Gathers the handlers that the operator has set up. A task can run no other code."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from orchestrator import InvalidInputError
from orchestrator.settings import Settings
from workers import commands, environment, functions
from workers.runnable import Runnable

log = logging.getLogger("taskloom.worker")


class Offer(dict[str, Runnable]):
    """Handlers by name. It grows when an MCP server that was away is reached, and then calls `changed`."""

    changed: Callable[[], None] | None = None

    def descriptions(self) -> dict[str, str]:
        return {name: runnable.describe() for name, runnable in self.items()}

    def add_tools(self, tools: list[Runnable]) -> None:
        before = self.descriptions()
        self.update({tool.name: tool for tool in tools if self.get(tool.name, tool).kind == "mcp"})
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

            connections = [Connection(name, server, offer.add_tools) for name, server in settings.mcp_servers.items()]
            for connection in connections:
                stack.push_async_callback(connection.close)
            await asyncio.wait(
                [asyncio.create_task(connection.tried()) for connection in connections], timeout=mcp_patience
            )
        for name in settings.limits.keys() - offer.keys():
            log.warning("[limits.%s] names no handler of this worker. It still applies to the fleet.", name)
        yield offer
