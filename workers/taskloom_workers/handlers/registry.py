"""Gathers the handlers that the operator has set up. A task can run no other code."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from taskloom_core import InvalidInputError
from taskloom_core.projects.settings import McpServer, Settings
from taskloom_workers.handlers import checkout_imports, commands, environment, functions
from taskloom_workers.handlers.runnable import Runnable


class Offer(dict[str, Runnable]):
    """Handlers by name. It follows the tools of MCP servers as they come and go, and then calls `changed`."""

    def __init__(self) -> None:
        super().__init__()
        self.changed: Callable[[], None] | None = None
        self.local: set[str] = set()  # the functions and commands
        self._names_by_server: dict[str, list[str]] = {}
        self._withdrawn: dict[str, Runnable] = {}

    def __missing__(self, name: str) -> Runnable:
        """A task can be claimed just as its tool is withdrawn. The server then gives the answer."""
        return self._withdrawn[name]

    def descriptions(self) -> dict[str, str]:
        return {name: runnable.describe() for name, runnable in self.items()}

    def files(self, settings_file: Path | None) -> dict[str, str]:
        """Where each handler is defined."""
        return {
            name: runnable.file or str(settings_file and settings_file.resolve()) for name, runnable in self.items()
        }

    def needing_processes(self) -> list[str]:
        return [name for name, runnable in self.items() if runnable.needs_process]

    def set_tools(self, server: str, tools: list[Runnable]) -> None:
        before = self.descriptions()
        self._withdrawn |= {name: self.pop(name) for name in self._names_by_server.get(server, ())}
        offered = {tool.name: tool for tool in tools if tool.name not in self}
        self.update(offered)
        self._names_by_server[server] = list(offered)
        if self.changed and self.descriptions() != before:
            self.changed()


def load(settings: Settings) -> Offer:
    """The functions and commands. Call this outside any event loop, so that modules load as they do under `python`."""
    if settings.checkout:
        named = [
            str(Path(one.cwd, one.argv[0])) if "/" in one.argv[0] else one.argv[0] for one in settings.commands.values()
        ]
        checkout_imports.keep_in(settings.directory, named)
    offer, inherited = Offer(), environment.inherited(settings)
    programs = [commands.runnable(name, command, inherited) for name, command in settings.commands.items()]
    for runnable in (*functions.load(settings.handlers, settings.directory), *programs):
        if offer.setdefault(runnable.name, runnable) is not runnable:
            raise InvalidInputError(f'Two handlers are named "{runnable.name}". Rename one.')
    offer.local = set(offer)
    _require_params(offer, settings)
    return offer


def _require_params(offer: Offer, settings: Settings) -> None:
    """A misspelt `by` would give all customers one allowance, and a hook that takes no `event` would alert nobody."""

    def lacks(handler: str, param: str) -> bool:
        schema = offer[handler].parameters if handler in offer else {}
        return schema.get("additionalProperties") is False and param not in schema.get("properties", {})

    for name, limit in settings.limits.items():
        if limit.by and all(lacks(handler, limit.by) for handler in limit.handlers or [name]):
            raise InvalidInputError(f'[limits.{name}] goes by "{limit.by}", which is not a param of its handlers.')
    for hook, handler in settings.hooks:
        if handler and lacks(handler, "event"):
            raise InvalidInputError(f'The hook {hook} names "{handler}", which must take the param "event".')


@asynccontextmanager
async def connected(
    offer: Offer, servers: Mapping[str, McpServer], patience: float | None = None
) -> AsyncIterator[None]:
    """Add the tools of MCP servers. `patience` is how many seconds to wait for them before going on without."""
    async with AsyncExitStack() as stack:
        if servers:
            from taskloom_workers.handlers.mcp_servers import Connection

            connections = [Connection(name, server, partial(offer.set_tools, name)) for name, server in servers.items()]
            for connection in connections:
                stack.push_async_callback(connection.close)
            await asyncio.wait(
                [asyncio.create_task(connection.tried()) for connection in connections], timeout=patience
            )
        yield
