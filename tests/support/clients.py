import json
import os
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.programs import TASKLOOM
from taskloom_core.serving.tokens import Identity, Tokens


class Agent:
    """An MCP client. `await agent.createTodo(title="x")` gives the reply, and fails on an error."""

    def __init__(self, client):
        self.client = client

    async def _call(self, tool, arguments, failed, **options):
        result = await self.client.call_tool(tool, arguments, **options)
        assert bool(result.is_error) == failed, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        assert len(result.content[0].text.encode()) <= 36_000
        return result.structured_content

    async def call(self, tool, /, progress_callback=None, **arguments):
        return await self._call(tool, arguments, False, progress_callback=progress_callback)

    async def refused(self, tool, /, **arguments):
        return (await self._call(tool, arguments, True))["error"]

    async def read(self, uri):
        text = (await self.client.read_resource(uri)).contents[0].text
        assert len(text.encode()) <= 36_000
        return text

    def __getattr__(self, tool):
        return lambda **arguments: self.call(tool, **arguments)


@asynccontextmanager
async def over_stdio(*flags, env=None, **options):
    server = StdioServerParameters(command=TASKLOOM, args=["mcp", *flags], env=dict(os.environ) | (env or {}))
    async with Client(server, **options) as client:
        yield Agent(client)


@asynccontextmanager
async def over_http(url, token=None, transport=None, **options):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    limits = httpx2.Limits(max_connections=None)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, limits=limits, transport=transport) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
    ):
        yield Agent(client)


def token_for(tasks, role="write", user="ada", workspace="default"):
    return Tokens(tasks.engine).create(Identity(user=user, workspace=workspace, role=role))


def web_client(url, token=None):
    """A plain HTTP client."""
    return httpx2.Client(base_url=url, headers={"authorization": f"Bearer {token}"} if token else {}, timeout=60)
