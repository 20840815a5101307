"""Commands that look after a whole workspace."""

import os
import sys
import tempfile
from pathlib import Path

import click

from orchestrator import InvalidInputError, Orchestrator
from taskloom import terminal
from taskloom.commands import options


@click.command("import")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Say what would be imported, and change nothing.")
@options.json_flag
@options.with_tasks
def import_data(tasks: Orchestrator, path: Path, dry_run: bool, as_json: bool) -> None:
    """Import our own export, Aiya-todo's todos.json, Task Master's tasks.json or MemTask's data folder.

    What was imported before is skipped. Dependencies that can't hold are left out and listed.
    """
    from orchestrator.transfer import importing
    from taskloom import trackers

    report = importing.run(tasks.engine, trackers.read(path), dry_run=dry_run)
    if as_json:
        return terminal.print_json(report.dump())
    for edge in report.left_out:
        terminal.say(f"Left out: {edge.task} depends on {edge.dependency}, but {edge.reason}.")
    for remark in report.remarks:
        terminal.say(remark)
    counts = f"tasks: {report.tasks:,}, memories: {report.memories:,}, private items: {report.private_items:,}"
    verb = "Would import" if dry_run else "Imported"
    return terminal.say(f"{verb} from {report.source}. New {counts}. Already there: {report.already_there:,}.")


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@options.with_tasks
def export(tasks: Orchestrator, file: Path | None) -> None:
    """Write the workspace as JSON Lines, to FILE or standard output: tasks, memories and everyone's private lists."""
    from orchestrator.transfer import lines

    before = tasks.engine.latest_event()
    data = (line.encode() + b"\n" for line in lines.export(tasks.engine))
    if file:
        try:  # beside it and then renamed, so that a failure leaves an earlier export whole
            with tempfile.TemporaryDirectory(dir=file.resolve().parent) as folder:
                with open(
                    part := Path(folder, "part"), "wb", opener=lambda name, flags: os.open(name, flags, 0o600)
                ) as output:
                    output.writelines(data)
                part.replace(file)
        except OSError as error:
            raise InvalidInputError(f"Can't write {file}: {error.strerror}.") from None
    else:
        sys.stdout.buffer.writelines(data)
    if tasks.engine.latest_event() != before:
        terminal.warn("The workspace changed while it was read, so the export is not of one moment.")
