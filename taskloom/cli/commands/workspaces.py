"""`taskloom workspaces`."""

import click

from taskloom.cli import options, terminal
from taskloom_core import Orchestrator
from taskloom_core.administration import Administration


@click.command("workspaces")
@options.json_flag
@options.with_tasks
def list_workspaces(tasks: Orchestrator, as_json: bool) -> None:
    """List the server's workspaces and what they hold. A star marks the one in use."""
    found, current = Administration.of(tasks).workspaces(), tasks.workspace
    if as_json:
        rows = [
            {"name": name, "current": name == current, "tasks": count, "memories": memories, "privateItems": private}
            for name, (count, memories, private) in found.items()
        ]
        return terminal.print_json({"workspaces": rows})
    width = max(map(len, [*found, "workspace"]))
    terminal.say(f"  {'workspace':<{width}}  {'tasks':>9}  {'memories':>9}  private items")
    for name, (count, memories, private) in found.items():
        terminal.say(f"{'*' if name == current else ' '} {name:<{width}}  {count:>9,}  {memories:>9,}  {private:>13,}")
    return None
