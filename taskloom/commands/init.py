"""`taskloom init`: a settings file, and the configuration for MCP clients."""

import json
import re
import shlex
import sys
from pathlib import Path

import click

from orchestrator import InvalidInputError
from orchestrator.parsing import parse
from orchestrator.settings import FILE_NAME, Settings
from taskloom import terminal
from taskloom.commands import options

_TEMPLATE = """\
# This project's tasks are kept apart from those of other workspaces.
workspace = "WORKSPACE"

# Workers read this file as they start. After an edit, restart them, or the MCP client that runs them.

# Files or modules with @handler functions.
# handlers = ["handlers.py"]

# A program as the handler "test". There is no shell, and a task fills only the {fields}.
# [commands.test]
# description = "Runs the tests in a file or directory."
# argv = [".venv/bin/pytest", "-q", "{path}"]
# timeout = 600

# Another MCP server's tools, as the handlers "files.<tool>". Or give url = "...".
# [mcp_servers.files]
# command = "npx"
# args = ["-y", "@modelcontextprotocol/server-filesystem", "."]
# allow = ["read_*", "list_*"]

# Limits on a handler, for all workers together.
# [limits.test]
# concurrency = 2
# per_minute = 60
"""


def _clients(path: Path) -> dict[str, str]:
    """Clients start servers from any directory and with a bare PATH, so every path is absolute."""
    args = ["-P", "-m", "taskloom", "mcp", "--workers", "1", "--config", str(path)]
    entry = {"command": sys.executable, "args": args}
    return {
        "Claude Code": "claude mcp add taskloom -- " + shlex.join([sys.executable, *args]),
        "Claude Desktop, Cursor, Windsurf, Gemini CLI": json.dumps({"mcpServers": {"taskloom": entry}}),
        "VS Code (.vscode/mcp.json)": json.dumps({"servers": {"taskloom": {"type": "stdio", **entry}}}),
        "Codex (~/.codex/config.toml)": "\n".join(
            [
                "[mcp_servers.taskloom]",
                *(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in entry.items()),
            ]
        ),
    }


@click.command()
@options.json_flag
@options.settings_flags
@options.reporting_errors
def init(as_json: bool) -> None:
    """Write taskloom.toml, unless there is one, and print the configuration for common MCP clients."""
    flags = options.given_flags(click.get_current_context())
    path = Path(flags.get("config", FILE_NAME)).resolve()
    if created := not path.exists():
        named = re.sub(r"[^A-Za-z0-9_-]+", "-", path.parent.name).strip("-_")[:64] or "default"
        workspace = parse(Settings, {"workspace": flags.get("workspace", named)}).workspace
        try:
            path.write_text(_TEMPLATE.replace("WORKSPACE", workspace), "utf-8")
        except OSError as error:
            raise InvalidInputError(f"Can't write {path}: {error.strerror}.") from None
    if as_json:
        return terminal.print_json({"file": str(path), "created": created, "clients": _clients(path)})
    terminal.say(f"Wrote {path}." if created else f"{path} exists, and was left as it is.")
    for client, configuration in _clients(path).items():
        click.echo(f"\n{click.style(client, bold=True)}\n{configuration}")
    return None
