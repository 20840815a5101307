"""Taking tasks: by agents, their MCP clients, and workers."""
