"""Arguments that name tasks and groups, with their shell completion."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem
from pydantic_core import from_json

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


def _inputs(_context: click.Context, _parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"Write NAME=VALUE, not {printable(wrong[0])}.")
    if len(inputs := dict(pair.split("=", 1) for pair in pairs)) < len(pairs):
        raise click.BadParameter("An input is given twice.")
    return inputs


inputs_flag = click.option(
    "--set",
    "inputs",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_inputs,
    help="An input of the plan. May be repeated.",
)


def json_or_text(text: str | None) -> Any:
    try:
        return from_json(text or "", allow_inf_nan=False)
    except ValueError:
        return text


def task_id(tasks: Orchestrator, name: str) -> str:
    """A task's id, or its GROUP/KEY. A group's name means its main task."""
    number = loose_number(name)
    try:
        main = tasks.progress(name).main_id
    except NotFoundError:
        if number or "/" in name:
            return name
        raise NotFoundError(f'"{name}" is not a group, a task id such as t7, or GROUP/KEY.') from None
    if number and number != main:
        raise InvalidInputError(f'"{name}" is a group\'s name and also a task id. Write t{main} or t0{number}.')
    return f"t{main}"
