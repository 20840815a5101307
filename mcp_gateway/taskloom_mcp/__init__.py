"""The MCP gateway: toolsets, resources, prompts and transports."""
