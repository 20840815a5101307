"""The daily commands that only read."""

import json
import sys
from typing import Any, get_args

import click

from taskloom.cli import arguments, graph_drawing, options, terminal
from taskloom.cli.watching import Watcher
from taskloom_core import InvalidInputError, Orchestrator, Task
from taskloom_core.administration import Administration
from taskloom_core.logs import printable
from taskloom_core.model.inputs import State
from taskloom_core.model.outputs import Overview, Row
from taskloom_core.todos import private_lists


def _print_rows(rows: list[Row], cursor: str | None) -> None:
    for row in rows:
        click.echo(terminal.task_line(row.id, row.state, row.title))
    if cursor:
        click.echo(f"There are more: add --cursor {cursor}", err=True)


def _print_overview(overview: Overview) -> None:
    for group in overview.groups:
        main = group.main_task
        click.echo(
            terminal.task_line(
                printable(main.group_id or ""), group.outcome, main.title, terminal.counts_text(group.counts)
            )
        )
    click.echo(f"In all: {terminal.counts_text(overview.counts)}")
    for reason in {group.reason for group in overview.groups if group.reason}:
        terminal.say(reason)
    _print_rows([], overview.next_cursor)


@click.command()
@click.argument("group", required=False, shell_complete=arguments.complete_group)
@click.option("-w", "--watch", is_flag=True, help="Follow the group until it ends, then exit as `run` does.")
@options.paging_flags
@options.json_flag
@options.with_tasks
def status(tasks: Orchestrator, group: str | None, watch: bool, limit: int, cursor: str | None, as_json: bool) -> None:
    """Show how a group stands and why it is not moving, or list the groups."""
    workspace = tasks.workspace
    if watch:
        if not (group := group or next((one.main_task.group_id for one in tasks.overview(limit=1).groups), None)):
            raise InvalidInputError("There is no group to watch.")
        Watcher(tasks, group, tasks.feed(), sys.stderr if as_json else sys.stdout, {}).follow(through_waits=True)
    if not group:
        overview = tasks.overview(limit=limit, cursor=cursor)
        if as_json:
            return terminal.print_json(overview.dump() | {"workspace": workspace})
        terminal.say(f"Workspace: {workspace}")
        return _print_overview(overview)
    found = tasks.status(group, limit=limit, cursor=cursor, container_result=as_json)
    if as_json:
        terminal.print_json(found.dump() | {"workspace": workspace})
    else:
        if not watch:
            terminal.say(f"Workspace: {workspace}")
            _print_rows(found.tasks, found.next_cursor)
        terminal.print_outcome(found)
    raise SystemExit(watch and found.outcome != "completed")


@click.command("list")
@click.argument("words", nargs=-1)
@click.option("-s", "--state", type=click.Choice(get_args(State), case_sensitive=False), help="Only in this state.")
@click.option("--open", "only_open", is_flag=True, help="Leave out completed tasks.")
@click.option("-g", "--group", metavar="GROUP", shell_complete=arguments.complete_group, help="Only in this group.")
@click.option("-t", "--tag", "tags", multiple=True, metavar="TAG", help="Only with this tag. May be repeated.")
@options.paging_flags
@options.json_flag
@options.with_tasks
def list_tasks(
    tasks: Orchestrator, words: tuple[str, ...], only_open: bool, group: str | None, as_json: bool, **filters: Any
) -> None:
    """List tasks, or those with all the WORDS in their title or description."""
    page = tasks.list(query=" ".join(words) or None, completed=False if only_open else None, group_id=group, **filters)
    if as_json:
        return terminal.print_json(page.dump())
    _print_rows(page.tasks, page.next_cursor)
    if not page.tasks:
        click.echo("No tasks.", err=True)
    return None


def _print_block(name: str, value: object) -> None:
    if value is None:
        return
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    for line in text.rstrip().replace("\r\n", "\n").expandtabs().split("\n"):
        click.echo(f"{click.style(name.rjust(12), dim=True)}  {printable(line)}")
        name = ""


def _print_task(task: Task) -> None:
    click.echo(terminal.task_line(task.id, task.state, task.title))
    shown = task.dump()
    status, config = shown["executionStatus"], shown.get("executionConfig", {})
    for name, value in {
        "description": task.description,
        "group": task.group_id,
        "priority": task.priority,
        "tags": task.tags and ", ".join(task.tags),
        "due": task.due_date,
        "after": task.dependencies and ", ".join(task.dependencies),
        "blocked by": task.blocked_by and ", ".join(task.blocked_by),
        "root cause": task.root_causes
        and "\n".join(f"{row.id} {row.title}: {row.error or row.state}" for row in task.root_causes),
        "key": task.key,
        "run when": task.run_when,
        "may fail": "yes" if task.allow_failure else None,
        "assignee": task.assignee,
        "options": task.options and " | ".join(task.options),
        "asked by": task.asked_by,
        "wait for": shown.get("waitFor"),
        "check": shown.get("check"),
        "checks": task.checks,
        "held": status.get("held"),
        "handler": config.get("handler"),
        "params": config.get("params"),
        "claimed by": status.get("claimedBy"),
        "runs at" if task.state == "scheduled" else "deadline": status.get("scheduledFor"),
        "progress": status.get("progress"),
        "verify by": task.verification_method and f"{task.verification_method} ({task.verification_status})",
        "verifier": task.verifier,
        "verdict": task.verification_notes,
        "given by": task.verdict
        and f"{task.verdict.by}, through {task.verdict.via}, at {task.verdict.at.astimezone():%F %T}",
        "result": task.result,
    }.items():
        _print_block(name, value)
    for attempt, details in zip(task.history or (), shown.get("history", ()), strict=True):
        took = (attempt.ended_at - attempt.started_at).total_seconds()
        summary = f"{attempt.outcome} after {took:g} s, by {attempt.by}, at {attempt.ended_at.astimezone():%F %T}"
        if directory := details.get("directory"):
            summary += f", in {directory}"
        _print_block(
            f"attempt {attempt.attempt}", f"{summary}\n{attempt.traceback or attempt.error or attempt.reason or ''}"
        )
    for answer in (one for one in task.feedback or () if one.kind == "answer"):
        _print_block("answer", f"{answer.question}\n{answer.by}: {answer.text}")
    for note in task.notes or ():
        _print_block("note", f"{note.by}, {note.at.astimezone():%F %T}: {note.text}")


@click.command()
@arguments.task()
@options.json_flag
@options.with_tasks
def show(tasks: Orchestrator, task: str, as_json: bool) -> None:
    """Show a task: its blockers, output so far, result, attempts and notes."""
    found = tasks.get(arguments.task_id(tasks, task))
    return terminal.print_json({"task": found.dump()}) if as_json else _print_task(found)


@click.command()
@click.argument("group", shell_complete=arguments.complete_group)
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@options.json_flag
@options.with_tasks
def graph(tasks: Orchestrator, group: str, mermaid: bool, as_json: bool) -> None:
    """Draw a group as a tree, with each task's dependencies."""
    rows = tasks.graph(group)
    if as_json:
        return terminal.print_json({"tasks": [row.dump() for row in rows]})
    return click.echo("\n".join((graph_drawing.mermaid if mermaid else graph_drawing.tree)(rows)))


@click.command()
@options.json_flag
@options.with_tasks
def context(tasks: Orchestrator, as_json: bool) -> None:
    """Print your private list's open todos as a Markdown checklist, for a client's hook. Nothing if there are none."""
    outline = Administration.of(tasks).private_space(tasks.user, "list").read()
    text = private_lists.checklist(outline)
    if as_json:
        todos = [{"id": item.id, "content": item.title, "status": item.status} for item in outline if item.is_open]
        return terminal.print_json({"checklist": text, "todos": todos})
    for line in text.splitlines():
        terminal.say(line)
    return None
