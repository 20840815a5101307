"""Commands that look after a whole workspace."""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import click

from taskloom.cli import options, terminal
from taskloom_core import InvalidInputError, Orchestrator
from taskloom_core.administration import Administration
from taskloom_core.model import times


@click.command("import")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Say what would be imported, and change nothing.")
@options.json_flag
@options.with_tasks
def import_data(tasks: Orchestrator, path: Path, dry_run: bool, as_json: bool) -> None:
    """Import our own export, Aiya-todo's todos.json, Task Master's tasks.json or MemTask's data folder.

    What was imported before is skipped. Dependencies that can't hold are left out and listed.
    """
    from taskloom import trackers

    report = Administration.of(tasks).import_cargo(trackers.read(path), dry_run=dry_run)
    if as_json:
        return terminal.print_json(report.dump())
    for edge in report.left_out:
        terminal.say(f"Left out: {edge.task} depends on {edge.dependency}, but {edge.reason}.")
    for remark in report.remarks:
        terminal.say(remark)
    counts = f"tasks: {report.tasks:,}, memories: {report.memories:,}, private items: {report.private_items:,}"
    verb = "Would import" if dry_run else "Imported"
    return terminal.say(f"{verb} from {report.source}. New {counts}. Already there: {report.already_there:,}.")


def _write_file(file: Path, data: Iterable[bytes]) -> None:
    if file.exists() and not file.is_file():  # a pipe or a device, which a rename would replace
        with file.open("wb") as output:
            output.writelines(data)
        return
    # Beside it and then renamed, so that a failure leaves an earlier export whole.
    with tempfile.TemporaryDirectory(dir=file.resolve().parent) as folder:
        part = Path(folder, "part")
        with open(part, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as output:
            output.writelines(data)
        part.replace(file.resolve())


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@options.with_tasks
def export(tasks: Orchestrator, file: Path | None) -> None:
    """Write the workspace as JSON Lines, to FILE or standard output: tasks, memories and everyone's private lists."""
    data = (line.encode() + b"\n" for line in Administration.of(tasks).export(terminal.warn))
    if file:
        try:
            _write_file(file, data)
        except OSError as error:
            raise InvalidInputError(f"Can't write {file}: {error.strerror}.") from None
    else:
        sys.stdout.buffer.writelines(data)


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    try:
        return times.duration(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


@click.command()
@click.option("--older-than", required=True, metavar="AGE", callback=_seconds, help="Such as 30d, 12h or 0s.")
@click.option("--failed", is_flag=True, help="Also delete those that failed.")
@click.option("--dry-run", is_flag=True, help="Say what would be deleted, and change nothing.")
@options.json_flag
@options.with_tasks
def prune(tasks: Orchestrator, older_than: float, failed: bool, dry_run: bool, as_json: bool) -> None:
    """Delete whole groups, and tasks in no group, that completed or were cancelled or skipped that long ago.

    Whatever another task depends on is kept.
    """
    pruned = Administration.of(tasks).prune(older_than, failed=failed, dry_run=dry_run)
    groups = [name for name in pruned if name is not None]
    if as_json:
        return terminal.print_json({"groups": groups, "tasks": pruned.total(), "dryRun": dry_run})
    return terminal.say(
        f"{'Would delete' if dry_run else 'Deleted'} groups: {len(groups):,}, tasks: {pruned.total():,}."
    )


@click.command()
@click.option("--repair", is_flag=True, help="Rebuild counts, indexes and tickets. Stop workers first.")
@options.json_flag
@options.with_tasks
def doctor(tasks: Orchestrator, repair: bool, as_json: bool) -> None:
    """Check the connection, the server's settings, the format and the store's invariants. Exits with 0 if they hold."""
    administration = Administration.of(tasks)
    if repair:
        administration.repair()
    server, stored_format, warnings, problems = administration.checkup()
    if as_json:
        terminal.print_json({"server": server, "format": stored_format, "warnings": warnings, "problems": problems})
    else:
        terminal.say(f"Connected to {server}.")
        terminal.say(f'Workspace "{tasks.workspace}" is {f"in format {stored_format}" if stored_format else "empty"}.')
        for line in (*(f"Warning: {text}" for text in warnings), *(f"Problem: {text}" for text in problems[:50])):
            terminal.say(line)
        advice = (
            "They can't be derived again: restore an export."
            if repair
            else "`taskloom doctor --repair` mends what it can."
        )
        terminal.say(f"Problems: {len(problems):,}. {advice}" if problems else "Every invariant holds.")
    raise SystemExit(bool(problems))
