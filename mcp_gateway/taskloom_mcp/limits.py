"""The gateway's limits that the command line must know without loading the MCP SDK."""

MAX_WAIT = 50.0  # seconds. Most clients give up on a call after a minute.
