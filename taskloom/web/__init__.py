"""What `taskloom serve` serves besides MCP: the board, rq-dashboard, metrics and signing in."""
