"""The least that a server on the MCP SDK can be: the baseline for the gateway, and a server for handlers to call."""

from mcp.server import MCPServer

server = MCPServer("empty", log_level="ERROR")


@server.tool()
async def empty(i: int = 0) -> str:
    return ""


if __name__ == "__main__":
    server.run()
