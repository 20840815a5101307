"""Arguments that name tasks and groups, with their shell completion."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from taskloom.cli import options
from taskloom_core import InvalidInputError, NotFoundError, Orchestrator, TaskloomError
from taskloom_core.logs import printable
from taskloom_core.model.inputs import State
from taskloom_core.model.parsing import loose_number

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _completer(find: Callable[[Orchestrator], list[tuple[str, str]]]) -> Completer:
    def complete(context: click.Context, _parameter: click.Parameter, start: str) -> list[CompletionItem]:
        with suppress(TaskloomError), Orchestrator.from_settings(options.load_settings(context)) as tasks:
            # A shell inserts these unquoted, so only plain names are offered.
            found = [pair for pair in find(tasks) if pair[0].startswith(start) and re.fullmatch(r"[\w.-]+", pair[0])]
            return [CompletionItem(name, help=printable(title[:60])) for name, title in found]
        return []

    return complete


def task(*states: State) -> Callable[[options.Command], options.Command]:
    """Completes to the tasks in these states, or to all."""

    def find(tasks: Orchestrator) -> list[tuple[str, str]]:
        return [(row.id, row.title) for state in states or [None] for row in tasks.list(state=state, limit=200).tasks]

    return click.argument("task", shell_complete=_completer(find))


complete_group = _completer(
    lambda tasks: [(one.main_task.group_id or "", one.main_task.title) for one in tasks.overview().groups]
)
plan = click.argument("plan", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
again_flag = click.option("--again", is_flag=True, help="Make a new run of a named plan that is stored already.")


def task_id(tasks: Orchestrator, name: str) -> str:
    """A task's id. A group's name means its main task."""
    number = loose_number(name)
    try:
        main = tasks.progress(name).main_id
    except NotFoundError:
        if number:
            return name
        raise NotFoundError(f'"{name}" is not a group, or a task id such as t7.') from None
    if number and number != main:
        raise InvalidInputError(f'"{name}" is a group\'s name and also a task id. Write t{main} or t0{number}.')
    return f"t{main}"
