"""An MCP server for workers to call: over stdio, or over HTTP on the port given."""

import os
import sys
import time

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("tools", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b, "pid": os.getpid()}


@server.tool()
def refuse() -> str:
    raise ToolError("not today")


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def wedge() -> str:
    time.sleep(600)
    return "late"


@server.tool()
def variables() -> dict[str, str]:
    return dict(os.environ)


@server.tool()
def forbidden() -> str:
    return "not on the allow-list"


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
