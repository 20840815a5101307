import json
import os
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from support.programs import TASKLOOM


class Agent:
    """An MCP client. `await agent.createTodo(title="x")` gives the reply, and fails on an error."""

    def __init__(self, client):
        self.client = client

    async def _call(self, tool, arguments, failed, **options):
        result = await self.client.call_tool(tool, arguments, **options)
        assert bool(result.is_error) == failed, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        assert len(result.content[0].text.encode()) <= 60_000
        return result.structured_content

    async def call(self, tool, /, progress_callback=None, **arguments):
        return await self._call(tool, arguments, False, progress_callback=progress_callback)

    async def refused(self, tool, /, **arguments):
        return (await self._call(tool, arguments, True))["error"]

    async def read(self, uri):
        return (await self.client.read_resource(uri)).contents[0].text

    def __getattr__(self, tool):
        return lambda **arguments: self.call(tool, **arguments)


@asynccontextmanager
async def over_stdio(*flags, env=None, **options):
    server = StdioServerParameters(command=TASKLOOM, args=["mcp", *flags], env=dict(os.environ) | (env or {}))
    async with Client(server, **options) as client:
        yield Agent(client)
