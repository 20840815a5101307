"""`taskloom init`: a settings file, and the configuration for MCP clients."""

import os
from pathlib import Path
from typing import Any

import click

from taskloom.cli import client_configuration, options, terminal, workspace_naming
from taskloom_core import InvalidInputError
from taskloom_core.projects import discovery
from taskloom_core.projects.settings import CONFIG_VARIABLE, Settings, given_values

_TEMPLATE = """\
# This project's tasks are kept apart from those of other workspaces.
workspace = "WORKSPACE"

# On the embedded server, workers follow edits to the handlers below. On an external Redis, restart them after one.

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


def _create(file: Path, flags: dict[str, Any]) -> Path:
    """Returns the file that the directory then uses, which may be one above it."""
    before = discovery.nearest(file.parent)
    settings = Settings.of(before, **flags)
    is_given = "workspace" in given_values(flags)
    choice = (
        workspace_naming.Choice(settings.workspace) if is_given else workspace_naming.choose(file, before, settings)
    )
    if choice.remark:
        terminal.warn(choice.remark)
    if not choice.workspace:
        assert before.file
        return before.file
    try:
        file.write_text(_TEMPLATE.replace("WORKSPACE", choice.workspace), "utf-8")
    except OSError as error:
        raise InvalidInputError(f"Can't write {file}: {error.strerror}.") from None
    return file


@click.command()
@options.json_flag
@options.settings_flags
@options.reporting_errors
def init(as_json: bool) -> None:
    """Write taskloom.toml, unless there is one, and print the configuration for common MCP clients."""
    flags = dict(options.given_flags(click.get_current_context()))
    named = Path(flags.pop("config", None) or os.environ.get(CONFIG_VARIABLE) or discovery.FILE_NAME)
    wanted = named.parent.resolve() / named.name
    existed = os.access(wanted, os.F_OK)
    file = wanted if existed else _create(wanted, flags)
    created = not existed and file == wanted
    settings = Settings.load(file, as_named=True, **flags)
    clients = client_configuration.for_clients(file, client_configuration.environment(settings, file, flags))
    if as_json:
        return terminal.print_json(
            {"file": str(file), "created": created, "workspace": settings.workspace, "clients": clients}
        )
    terminal.say(f"Wrote {file}." if created else f"{file} exists, and was left as it is.")
    terminal.say(f"Workspace: {settings.workspace}")
    for client, configuration in clients.items():
        click.echo(f"\n{click.style(client, bold=True)}\n{configuration}")
    return None
