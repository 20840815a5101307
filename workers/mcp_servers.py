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

from orchestrator import limits
from orchestrator.settings import McpServer
from workers import environment, reaper
from workers.context import TaskContext
from workers.outcomes import HandlerError
from workers.runnable import Runnable

log = logging.getLogger("taskloom.worker")

_CONNECT_SECONDS = 60  # npx may have to download the server first
_PROBE_SECONDS = 5
_LONGEST_PAUSE = 30
# A call that meets a dead server can't be repeated safely, so a connection that has been idle is tried first.
_TRUSTED_SECONDS = 0.25


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # The text of an HTTP error has the URL, which may hold a key.
    return re.sub(r"\w+://\S+", "its URL", str(error)) or (
        "it did not answer" if isinstance(error, TimeoutError) else type(error).__name__
    )


def _result(result: types.CallToolResult) -> Any:
    text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
    if result.is_error:
        raise HandlerError(text or "The tool reported an error.")
    if result.structured_content is not None:
        return result.structured_content
    if all(isinstance(block, types.TextContent) for block in result.content):
        return text
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]


class Connection:
    """Keeps one server connected, and offers its tools each time that it connects."""

    def __init__(self, name: str, server: McpServer, offer: Callable[[list[Runnable]], None]) -> None:
        self._name, self._server, self._offer = name, server, offer
        self._client: asyncio.Future[Client | str] = asyncio.Future()  # or why there is none
        self._renew, self._answered = asyncio.Event(), 0.0
        self._env, self._headers = environment.expanded(server.env), environment.expanded(server.headers)
        self._calls = 0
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
                    async with Client(
                        StdioServerParameters(command="/bin/sh", args=args, env=self._env, cwd=server.cwd)
                    ) as client:
                        yield client
                finally:
                    reaper.forget(group.name)
            return
        http = httpx2.AsyncClient(headers=self._headers, timeout=httpx2.Timeout(30, read=None))
        async with http, Client(streamable_http_client(server.url or "", http_client=http)) as client:
            yield client

    async def _keep(self) -> None:
        pause = 1
        while True:
            try:
                async with asyncio.timeout(_CONNECT_SECONDS) as connecting, self._connect() as client:
                    self._offer(tools := [runnable async for runnable in self._tools(client)])
                    if not tools:
                        log.error(
                            'The MCP server "%s" has no tools, or `allow` matches none of their names.', self._name
                        )
                    connecting.reschedule(None)
                    self._answered, pause = time.monotonic(), 1
                    self._client.set_result(client)
                    await self._renew.wait()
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

    async def _tools(self, client: Client) -> AsyncIterator[Runnable]:
        cursor, allow = None, self._server.allow
        while True:
            page = await client.list_tools(cursor=cursor)
            for tool in page.tools:
                if allow is None or any(fnmatchcase(tool.name, pattern) for pattern in allow):
                    name = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{self._name}.{tool.name}")[: limits.NAME]
                    call = partial(self._call, tool.name)
                    yield Runnable(name, "mcp", tool.description, tool.input_schema, call, True, self._server.timeout)
            if not (cursor := page.next_cursor):
                return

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

    async def _call(self, tool: str, params: dict[str, Any], context: TaskContext) -> Any:
        if not self._calls and time.monotonic() - self._answered > _TRUSTED_SECONDS:
            await asyncio.shield(self._probed())
        client = await asyncio.shield(connection := self._client)
        if isinstance(client, str):
            raise HandlerError(client)

        async def show(progress: float, total: float | None, message: str | None) -> None:
            context.progress(message or f"{progress:g}" + (f" of {total:g}" if total else ""))

        self._calls, self._answered = self._calls + 1, 0
        try:
            result = await client.call_tool(tool, params, progress_callback=show)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
                self._drop(connection)
            raise HandlerError(f'The MCP server "{self._name}" did not finish {tool}: {_cause(error)}') from None
        finally:
            self._calls -= 1
        self._answered = time.monotonic()
        return _result(result)
