"""What needs a person, and their answers."""

import click

from taskloom.cli import arguments, options, terminal
from taskloom.cli.commands.change_tasks import report
from taskloom_core import Orchestrator, Task


def _advice(task: Task) -> list[str]:
    if task.state == "verifying":
        return [f"Check: {task.verification_method}", f"taskloom verify {task.id} [--reject [--retry] -m NOTES]"]
    lines = (task.description or "").splitlines()[:20]
    lines += [f"Options: {' | '.join(task.options)}"] if task.options else []
    lines += [f"Asked by {task.asked_by}"] if task.asked_by else []
    return [*lines, f"taskloom answer {task.id} TEXT"]


@click.command()
@click.option("-n", "--limit", default=50, show_default=True)
@options.json_flag
@options.with_tasks
def inbox(tasks: Orchestrator, limit: int, as_json: bool) -> None:
    """List what needs a person: questions, people's tasks and verdicts."""
    found = tasks.inbox(limit=limit)
    if as_json:
        return terminal.print_json(found.dump())
    for task in found.tasks:
        click.echo(terminal.task_line(task.id, task.state, task.title, task.group_id or ""))
        for line in _advice(task):
            terminal.say(f"{'':19}{line}")
    if found.count > len(found.tasks):
        click.echo(f"There are {found.count:,} in all.", err=True)
    return None if found.count else click.echo("Nothing needs a person.", err=True)


@click.command()
@arguments.task("ready")
@click.argument("text")
@options.json_flag
@options.with_tasks
def answer(tasks: Orchestrator, task: str, text: str, as_json: bool) -> None:
    """Answer a question, or complete a person's task with TEXT as its result."""
    report(tasks.answer(arguments.task_id(tasks, task), text), as_json)
