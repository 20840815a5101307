"""The daily commands that write."""

from pathlib import Path
from typing import Any

import click
from pydantic_core import from_json

from taskloom.cli import arguments, options, terminal
from taskloom_core import InvalidInputError, Orchestrator, Plan
from taskloom_core.model import references
from taskloom_core.model.inputs import Todo
from taskloom_core.model.outputs import Affected, Change
from taskloom_core.model.parsing import parse


def report(change: Change, as_json: bool) -> None:
    if as_json:
        return terminal.print_json(change.dump())
    click.echo(terminal.task_line(change.task.id, change.task.state, change.task.title))
    for row in change.unblocked:
        click.echo(terminal.task_line(row.id, row.state, row.title, "unblocked"))
    if change.cancelled:
        stopped = Affected(ids=change.cancelled, count=change.cancelled_count or len(change.cancelled))
        click.echo(f"That cancelled {terminal.some_ids(stopped)}.")
    for verb, ids in (("skipped", change.skipped), ("retried", change.retried), ("reset", change.redone)):
        if ids:
            click.echo(f"That {verb} {terminal.some_ids(Affected(ids=ids, count=len(ids)))}.")
    if change.auto_completed:
        click.echo(f"That completed {', '.join(change.auto_completed)}.")
    return None


@click.command()
@arguments.plan
@arguments.inputs_flag
@arguments.again_flag
@options.json_flag
@options.with_tasks
def submit(tasks: Orchestrator, plan: Path, inputs: dict[str, str], again: bool, as_json: bool) -> None:
    """Store a JSON or YAML plan (- for standard input), and print its group's id."""
    group = tasks.submit(Plan.read(plan), inputs=inputs, again=again)
    if not group.created:
        terminal.warn(terminal.not_run_again(tasks.status(group.group_id, limit=1, container_result=False)))
    for warning in group.warnings or ():
        terminal.warn(warning)
    return terminal.print_json(group.dump()) if as_json else terminal.say(group.group_id)


@click.command()
@click.argument("title")
@click.option("-d", "--description", help="What is to be done.")
@click.option("-t", "--tag", "tags", multiple=True, metavar="TAG", help="May be repeated.")
@click.option("-p", "--priority", type=click.Choice(["low", "medium", "high"], case_sensitive=False))
@click.option("--due", "due_date", metavar="DATE", help="Such as 2030-01-31.")
@click.option(
    "-g", "--group", "group_id", metavar="GROUP", shell_complete=arguments.complete_group, help="Join a group."
)
@click.option("-a", "--after", "dependencies", multiple=True, metavar="TASK", help="A dependency. May be repeated.")
@click.option("--verify", "verification_method", metavar="METHOD", help="How its work must be checked.")
@click.option("--assignee", metavar="NAME", help="human, or the agent that alone may claim it.")
@click.option("--handler", metavar="NAME", help="Have a worker run this handler.")
@click.option("--params", metavar="JSON", help="The handler's params.")
@options.json_flag
@options.with_tasks
def add(tasks: Orchestrator, title: str, handler: str | None, params: str | None, as_json: bool, **fields: Any) -> None:
    """Add one task."""
    try:
        config = {"handler": handler, "params": params and from_json(params)} if handler or params else None
    except ValueError as error:
        raise InvalidInputError(f"--params is not JSON: {error}.") from None
    lists = {name: list(fields[name]) for name in ("tags", "dependencies")}
    given = tasks.with_ids({"title": title, "execution_config": config, **fields, **lists})
    task = tasks.add(references.read_in(parse(Todo, given)))
    if handler and (reason := tasks.why_unserved(handler)):
        terminal.warn(reason)
    return (
        terminal.print_json({"task": task.dump()})
        if as_json
        else click.echo(terminal.task_line(task.id, task.state, title))
    )


@click.command()
@arguments.task("ready", "running")
@click.option("--result", help="What it produced: JSON, or else text.")
@click.option("--token", help="The claim's token, if the task is claimed.")
@options.json_flag
@options.with_tasks
def done(tasks: Orchestrator, task: str, result: str | None, token: str | None, as_json: bool) -> None:
    """Complete a task."""
    report(tasks.complete(arguments.task_id(tasks, task), arguments.json_or_text(result), token=token), as_json)


@click.command()
@arguments.task("failed", "cancelled")
@click.option("--reset", is_flag=True, help="Start again from the first attempt, whatever its state.")
@click.option("--dependents", is_flag=True, help="Reset it and all that follow it.")
@options.json_flag
@options.with_tasks
def retry(tasks: Orchestrator, task: str, reset: bool, dependents: bool, as_json: bool) -> None:
    """Retry a failed or cancelled task, or all such tasks in a group."""
    if not (reset or dependents):
        return report(tasks.retry(arguments.task_id(tasks, task)), as_json)
    affected = tasks.reset(arguments.task_id(tasks, task), dependents=dependents)
    reply = affected.dump_as("reset")
    return terminal.print_json(reply) if as_json else click.echo(f"Reset {terminal.some_ids(affected)}.")


@click.command()
@arguments.task("running", "ready", "scheduled", "pending", "verifying")
@options.json_flag
@options.with_tasks
def cancel(tasks: Orchestrator, task: str, as_json: bool) -> None:
    """Cancel a task, or all that is unfinished in a group. A running handler is stopped."""
    report(tasks.cancel(arguments.task_id(tasks, task)), as_json)


@click.command()
@arguments.task("failed", "cancelled", "ready", "scheduled", "pending", "running", "verifying")
@click.option("-m", "--reason", help="Added to its notes.")
@options.json_flag
@options.with_tasks
def skip(tasks: Orchestrator, task: str, reason: str | None, as_json: bool) -> None:
    """End a task with no result, so that what follows it goes on."""
    report(tasks.skip(arguments.task_id(tasks, task), reason), as_json)


@click.command()
@click.argument("group", shell_complete=arguments.complete_group)
@click.argument("name")
@click.argument("payload", required=False)
@options.json_flag
@options.with_tasks
def signal(tasks: Orchestrator, group: str, name: str, payload: str | None, as_json: bool) -> None:
    """Send a group a signal. The PAYLOAD is JSON, or else text."""
    sent = tasks.signal(group, name, arguments.json_or_text(payload))
    if as_json:
        return terminal.print_json(sent.dump())
    if not sent.completed:
        return terminal.say(
            f'No task of {sent.group_id} is waiting for "{name}" just now. It is kept for any that will.'
        )
    return click.echo(f"That completed {terminal.some_ids(Affected(ids=sent.completed, count=len(sent.completed)))}.")


@click.command()
@arguments.task("verifying")
@click.option("--reject", is_flag=True, help="Fail it, with the notes as its error.")
@click.option("--retry", is_flag=True, help="With --reject, offer the work again, with the notes as feedback.")
@click.option("-m", "--notes", help="What you checked, or what is wrong.")
@options.json_flag
@options.with_tasks
def verify(tasks: Orchestrator, task: str, reject: bool, retry: bool, notes: str | None, as_json: bool) -> None:
    """Approve work that awaits a verdict, or reject it."""
    report(
        tasks.verify(arguments.task_id(tasks, task), "failed" if reject else "verified", notes, retry=retry), as_json
    )


@click.command()
@arguments.task()
@click.option("--force", is_flag=True, help="Although it has subtasks, dependents or a result that is needed.")
@options.json_flag
@options.with_tasks
def delete(tasks: Orchestrator, task: str, force: bool, as_json: bool) -> None:
    """Delete a task or a group for good. Its dependents inherit its dependencies."""
    deletion = tasks.delete(arguments.task_id(tasks, task), force=force)
    reply = deletion.dump_as("deleted")
    return terminal.print_json(reply) if as_json else click.echo(f"Deleted {terminal.some_ids(deletion)}.")
