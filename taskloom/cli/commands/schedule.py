"""`taskloom schedule`."""

from pathlib import Path
from typing import Any

import click

from taskloom.cli import arguments, options, terminal
from taskloom_core import Orchestrator, Plan
from taskloom_core.model.schedules import Schedules


def _print(found: Schedules, as_json: bool) -> None:
    if as_json:
        return terminal.print_json(found.dump())
    for one in found.schedules:
        timing = f"{one.cron} in {one.timezone}" if one.cron else f"every {one.every}"
        terminal.say(f"{one.name}: {timing}{', from taskloom.toml' * one.from_file}")
        terminal.say(f"  next  {one.next_run_at.astimezone():%F %T %Z}")
        if one.last_run_at:
            standing = f"{one.last_group_id}: {one.last_outcome}" if one.last_group_id else "deleted"
            terminal.say(f"  last  {one.last_run_at.astimezone():%F %T %Z}, {standing}")
        if one.last_skipped_at and one.last_run_at and one.last_skipped_at > one.last_run_at:
            terminal.say(f"  It made no run at {one.last_skipped_at.astimezone():%F %T}, since its last had not ended.")
        if one.last_error:
            terminal.say(f"  Its last tick made no run. {one.last_error}")
    for warning in (found.warnings or ()) if found.schedules else ["No schedules."]:
        terminal.warn(warning)
    return None


@click.group()
def schedule() -> None:
    """Have plans submitted by the clock."""


@schedule.command("list")
@options.json_flag
@options.with_tasks
def list_schedules(tasks: Orchestrator, as_json: bool) -> None:
    """List schedules, with their next and last runs."""
    _print(tasks.schedules(), as_json)


@schedule.command()
@click.argument("name")
@arguments.plan
@click.option("--cron", metavar="EXPRESSION", help='Such as "0 2 * * *".')
@click.option("--every", metavar="INTERVAL", help="In place of --cron, such as 10m.")
@click.option("--timezone", metavar="ZONE", help="Such as Europe/Paris.  [default: this machine's]")
@arguments.inputs_flag
@click.option("--overlap", type=click.Choice(["skip", "allow"]), default="skip", show_default=True)
@click.option("--keep", default=100, show_default=True, help="How many of its latest runs are kept.")
@options.json_flag
@options.with_tasks
def add(tasks: Orchestrator, name: str, plan: Path, as_json: bool, **rules: Any) -> None:
    """Set a schedule, in place of any of that name. It keeps a copy of the plan."""
    _print(tasks.set_schedule(name, Plan.read(plan), **rules), as_json)


@schedule.command()
@click.argument("name")
@options.with_tasks
def remove(tasks: Orchestrator, name: str) -> None:
    """Stop a schedule. Its runs stay."""
    is_from_file = any(one.from_file for one in tasks.schedules().schedules if one.name == name)
    tasks.delete_schedule(name)
    terminal.say(
        f"Removed {name}." + " Remove it from taskloom.toml too, or a worker will set it again." * is_from_file
    )


@schedule.command()
@click.argument("name")
@options.json_flag
@options.with_tasks
def run(tasks: Orchestrator, name: str, as_json: bool) -> None:
    """Submit a schedule's plan now, and print its group's id."""
    group = tasks.run_schedule(name)
    return terminal.print_json(group.dump()) if as_json else terminal.say(group.group_id)
