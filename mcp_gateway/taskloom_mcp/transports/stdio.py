"""The gateway over standard input and output, for one client."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack
from typing import Any, BinaryIO

from mcp.server.stdio import stdio_server

from taskloom_core import UnavailableError
from taskloom_core.claiming.client_presence import Client
from taskloom_core.model import limits
from taskloom_core.projects.settings import Settings
from taskloom_core.serving.tokens import Identity
from taskloom_core.store.connection import Server
from taskloom_mcp.gateway import Context, Gateway
from taskloom_mcp.subscriptions import Subscription
from taskloom_mcp.tools.toolset import Call, Toolset
from taskloom_mcp.workspaces import Workspaces

log = logging.getLogger("taskloom.gateway")

MOST_LINE_BYTES = limits.PLAN_BYTES


class _Stdio:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._unsubscribe: dict[str, Callable[[], None]] = {}
        self._sending: set[asyncio.Task[None]] = set()

    def identify(self, context: Context) -> Identity:
        return self._identity

    def cancel_notice(self, context: Context, call: Call) -> None:
        return None

    async def set_subscribed(self, context: Context, call: Call, uri: str, subscribed: bool) -> None:
        def notify(_event: Any) -> None:
            self._sending.add(task := asyncio.create_task(context.session.send_resource_updated(uri)))
            task.add_done_callback(self._sending.discard)

        subscription = await Subscription.to(call, [uri])
        self._unsubscribe.pop(uri, lambda: None)()
        if subscribed:
            self._unsubscribe[uri] = subscription.subscribe(notify)


class _Lines:
    """Requests, read on one thread. The SDK's own reader and writer spend three hand-offs on each call."""

    def __init__(self, source: BinaryIO) -> None:
        self._loop, self._lines = asyncio.get_running_loop(), asyncio.Queue[str]()
        threading.Thread(target=self._read, args=[source], name="stdin", daemon=True).start()

    def _read(self, source: BinaryIO) -> None:
        while line := source.readline(MOST_LINE_BYTES):
            if len(line) == MOST_LINE_BYTES and not line.endswith(b"\n"):
                log.error("A request is over %d bytes, so the connection is being closed.", MOST_LINE_BYTES)
                break
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line.decode(errors="replace"))
        self._loop.call_soon_threadsafe(self._lines.put_nowait, "")

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            yield line


class _Replies:
    def __init__(self, sink: BinaryIO) -> None:
        self._sink = sink

    async def write(self, text: str) -> None:
        self._sink.write(text.encode())

    async def flush(self) -> None:
        self._sink.flush()


def _take_stdio() -> tuple[Any, Any]:
    """Whatever else this process prints then goes to standard error, and can't corrupt the protocol."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return _Lines(source), _Replies(sink)


async def serve(
    settings: Settings, store: Server | None, toolsets: Sequence[Toolset], resources: ExitStack, *, inside_task: bool
) -> None:
    """Closing `resources` tells other clients that this one has gone, so a signal handler can do that too."""
    client = Client.of_gateway(settings.user, inside_task=inside_task)
    workspaces = Workspaces(settings, (toolset.warm_up for toolset in toolsets), client, store)
    resources.callback(workspaces.close)
    try:
        await workspaces.get(settings.workspace)
    except UnavailableError as error:
        log.warning("%s", error)  # and each call says so, where the model can see it
    identity = Identity(user=settings.user, workspace=settings.workspace, role="admin", client=client)
    server = Gateway(toolsets, workspaces, _Stdio(identity)).server
    async with stdio_server(*_take_stdio()) as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
