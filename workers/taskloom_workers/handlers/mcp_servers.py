"""Other MCP servers' tools as handlers. Imported only when there is one, since the SDK is slow to load."""

import asyncio
import logging
import re
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from taskloom_core.model import limits
from taskloom_core.projects.settings import McpServer
from taskloom_workers.handlers import environment, mcp_results
from taskloom_workers.handlers.outcomes import HandlerError, ReportedFailureError
from taskloom_workers.handlers.runnable import Runnable
from taskloom_workers.runtime.context import TaskContext
from taskloom_workers.supervisor import reaper

log = logging.getLogger("taskloom.worker")

_CONNECT_SECONDS = 60  # npx may have to download the server first
_PROBE_SECONDS = 5
_LONGEST_PAUSE = 30
_MOST_PAGES = 1_000
_BETWEEN_LISTINGS = 0.2  # seconds, so that a burst of changes is read once
# A call that meets a dead server can't be repeated safely, so a connection that has been idle is tried first.
_TRUSTED_SECONDS = 0.25


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # The text of an HTTP error has the URL, which may hold a key.
    return re.sub(r"\w+://\S+", "its URL", str(error)) or (
        "it did not answer" if isinstance(error, TimeoutError) else type(error).__name__
    )


async def _all_tools(client: Client) -> list[types.Tool]:
    """An empty cursor is a cursor like any other, but some servers mean the end by it. They start again, or refuse."""
    tools, cursor, used = dict[str, types.Tool](), None, set[str | None]()
    for _ in range(_MOST_PAGES):
        try:
            page = await client.list_tools(cursor=cursor, cache_mode="bypass")
        except MCPError as error:
            if cursor != "" or isinstance(error, ConnectionClosedError):
                raise
            break
        used.add(cursor)
        has_new = any(tool.name not in tools for tool in page.tools)
        tools |= {tool.name: tool for tool in page.tools}
        if (cursor := page.next_cursor) is None or (cursor in used and not has_new):
            break
    else:
        log.warning("An MCP server's list of tools did not end, so only its first %d pages are used.", _MOST_PAGES)
    return list(tools.values())


def _failure_of(tool: types.Tool) -> type[HandlerError]:
    hints = tool.annotations
    return HandlerError if hints and (hints.read_only_hint or hints.idempotent_hint) else ReportedFailureError


class Connection:
    """Keeps one server connected, and offers its tools each time that it connects or they change."""

    def __init__(self, name: str, server: McpServer, offer: Callable[[list[Runnable]], None]) -> None:
        self._name, self._server, self._offer = name, server, offer
        self._client: asyncio.Future[Client | str] = asyncio.Future()  # or why there is none
        self._renew, self._answered = asyncio.Event(), 0.0
        self._env, self._headers = environment.expanded(server.env), environment.expanded(server.headers)
        self._calls, self._tools_changed = 0, asyncio.Event()
        self._probe: asyncio.Task[None] | None = None
        self._task = asyncio.create_task(self._keep())

    async def tried(self) -> None:
        await asyncio.shield(self._client)

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        server = self._server
        if server.command:
            # The SDK gives the server a process group and keeps its id private, so the server says it on its way in.
            with tempfile.NamedTemporaryFile(prefix="taskloom-") as group:
                args = ["-c", 'echo $$ > "$0"; exec "$@"', group.name, server.command, *server.args]
                reaper.watch(group.name)
                try:  # the SDK passes on only a few safe variables, such as PATH and HOME
                    program = StdioServerParameters(command="/bin/sh", args=args, env=self._env, cwd=server.cwd)
                    async with Client(program, message_handler=self._hear) as client:
                        yield client
                finally:
                    reaper.forget(group.name)
            return
        http = httpx2.AsyncClient(headers=self._headers, timeout=httpx2.Timeout(30, read=None))
        transport = streamable_http_client(server.url or "", http_client=http)
        async with http, Client(transport, message_handler=self._hear) as client:
            yield client

    async def _keep(self) -> None:
        pause = 1
        while True:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS) as connecting, self._connect() as client:
                    await self._offer_tools(client)
                    connecting.reschedule(None)
                    self._answered, pause = time.monotonic(), 1
                    self._client.set_result(client)
                    followers = [asyncio.create_task(follow(client)) for follow in (self._listen, self._relist)]
                    try:
                        await self._renew.wait()
                    finally:
                        for follower in followers:
                            follower.cancel()
            except Exception as error:
                problem = f'Can\'t reach the MCP server "{self._name}": {_cause(error)}'
                log.error("%s. Trying again in %d s.", problem.rstrip("."), pause)
                if not self._client.done() and not self._renew.is_set():
                    self._client.set_result(problem)
                    await asyncio.wait([asking := asyncio.create_task(self._renew.wait())], timeout=pause)
                    asking.cancel()
                    pause = min(2 * pause, _LONGEST_PAUSE)
            self._drop(self._client)
            self._renew.clear()

    def _drop(self, broken: "asyncio.Future[Client | str]") -> None:
        if self._client is broken and broken.done():
            self._client = asyncio.Future()
            self._renew.set()

    def _runnable(self, tool: types.Tool) -> Runnable:
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{self._name}.{tool.name}")[: limits.NAME]
        call, server = partial(self._call, tool), self._server
        return Runnable(
            name,
            "mcp",
            tool.description,
            tool.input_schema,
            call,
            True,
            server.timeout,
            server.max_attempts,
            server.command and server.cwd,
        )

    async def _offer_tools(self, client: Client) -> None:
        self._tools_changed.clear()
        patterns = ["*"] if self._server.allow is None else self._server.allow
        tools = [tool for tool in await _all_tools(client) if any(fnmatchcase(tool.name, one) for one in patterns)]
        self._offer([*map(self._runnable, tools)])
        if not tools:
            log.error('The MCP server "%s" has no tools, or `allow` matches none of their names.', self._name)

    async def _hear(self, message: object) -> None:
        """A handshake server tells of changes unasked."""
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed.set()

    async def _listen(self, client: Client) -> None:
        """A stateless server tells of changes only on a stream that is held open."""
        tools, pause = client.server_capabilities.tools, 1
        while tools and tools.list_changed:
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    self._tools_changed.set()  # changes from before the stream opened are not replayed
                    async for _ in changes:
                        self._tools_changed.set()
                        pause = 1
            except ListenNotSupportedError:
                return
            except Exception as error:
                log.debug('Lost the changes of the MCP server "%s": %s', self._name, _cause(error))
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _relist(self, client: Client) -> None:
        while await self._tools_changed.wait():
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await self._offer_tools(client)
            except Exception as error:
                log.warning('Can\'t list the tools of the MCP server "%s" again: %s', self._name, _cause(error))
                self._tools_changed.set()
                await asyncio.sleep(_LONGEST_PAUSE)
            await asyncio.sleep(_BETWEEN_LISTINGS)

    async def _test(self, connection: "asyncio.Future[Client | str]") -> None:
        with suppress(Exception):
            if isinstance(client := await asyncio.shield(connection), Client):
                async with asyncio.timeout(_PROBE_SECONDS):
                    await client.list_tools(cache_mode="bypass")
                return
        self._drop(connection)

    def _probed(self) -> "asyncio.Task[None]":
        """Drops the connection unless it answers. It runs on even if the call that wanted it is cancelled."""
        if not self._probe or self._probe.done():
            self._probe = asyncio.create_task(self._test(self._client))
        return self._probe

    async def _call(self, tool: types.Tool, params: dict[str, Any], context: TaskContext) -> Any:
        if not self._calls and time.monotonic() - self._answered > _TRUSTED_SECONDS:
            await asyncio.shield(self._probed())
        client = await asyncio.shield(connection := self._client)
        if isinstance(client, str):
            raise HandlerError(client)

        async def show(progress: float, total: float | None, message: str | None) -> None:
            context.progress(message or f"{progress:g}" + (f" of {total:g}" if total else ""))

        self._calls, self._answered = self._calls + 1, 0
        try:
            result = await client.call_tool(tool.name, params, progress_callback=show)
        except Exception as error:
            problem = f'The MCP server "{self._name}" did not finish {tool.name}: {_cause(error)}'
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):  # the tool gave no answer
                self._drop(connection)
                raise HandlerError(problem) from None
            raise _failure_of(tool)(problem) from None
        finally:
            self._calls -= 1
        self._answered = time.monotonic()
        if result.is_error:
            raise _failure_of(tool)(mcp_results.error_of(result))
        return mcp_results.result_of(result, context)
