"""The gateway over standard input and output, for one client."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from mcp.server.stdio import stdio_server

from mcp_gateway.gateway import Context, Gateway
from mcp_gateway.subscriptions import Subscription
from mcp_gateway.tokens import Identity
from mcp_gateway.toolset import Call, Toolset
from mcp_gateway.workspaces import Workspaces
from orchestrator import UnavailableError
from orchestrator.settings import Settings

log = logging.getLogger("taskloom.gateway")


class _Stdio:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._unsubscribe: dict[str, Callable[[], None]] = {}
        self._sending: set[asyncio.Task[None]] = set()

    def identify(self, context: Context) -> Identity:
        return self._identity

    async def set_subscribed(self, context: Context, call: Call, uri: str, subscribed: bool) -> None:
        def notify(_event: Any) -> None:
            self._sending.add(task := asyncio.create_task(context.session.send_resource_updated(uri)))
            task.add_done_callback(self._sending.discard)

        subscription = await Subscription.to(call, [uri])
        self._unsubscribe.pop(uri, lambda: None)()
        if subscribed:
            self._unsubscribe[uri] = subscription.subscribe(notify)


async def serve(settings: Settings, toolsets: Sequence[Toolset]) -> None:
    with closing(Workspaces(settings, (toolset.warm_up for toolset in toolsets))) as workspaces:
        try:
            await workspaces.get(settings.workspace)
        except UnavailableError as error:
            log.warning("%s", error)  # and each call says so, where the model can see it
        server = Gateway(
            toolsets, workspaces, _Stdio(Identity(user=settings.user, workspace=settings.workspace, role="admin"))
        ).server
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
