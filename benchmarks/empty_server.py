"""The least that a server on the MCP SDK can be: the baseline for the gateway, and a server for handlers to call."""

import asyncio
import sys

from mcp.server import MCPServer
from mcp.server.stdio import stdio_server

server = MCPServer("empty", log_level="ERROR")


@server.tool()
async def empty(i: int = 0) -> str:
    return ""


async def _run_on_our_stdio() -> None:
    from taskloom_mcp.transports.stdio import _take_stdio

    async with stdio_server(*_take_stdio()) as (reader, writer):
        await server._lowlevel_server.run(reader, writer, server._lowlevel_server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(_run_on_our_stdio()) if "--our-stdio" in sys.argv else server.run()
