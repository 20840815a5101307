"""Plain output. Users' text goes through here, so that it can't control the terminal."""

import json
from collections.abc import Mapping

import click

from taskloom_core import Status
from taskloom_core.logs import printable
from taskloom_core.model.inputs import State
from taskloom_core.model.outputs import Affected

COLOURS = {
    "ready": "cyan", "running": "blue", "scheduled": "yellow", "verifying": "magenta", "waiting": "magenta",
    "completed": "green", "failed": "red", "stalled": "red", "retrying": "yellow",
}  # fmt: skip
_COUNT_ORDER: tuple[State, ...] = (
    "completed", "running", "verifying", "ready", "scheduled", "pending", "failed", "cancelled", "skipped",
)  # fmt: skip


def say(text: str) -> None:
    click.echo(printable(text))


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def some_ids(affected: Affected) -> str:
    return ", ".join(affected.ids[:20]) + f" and {affected.count - 20:,} more" * (affected.count > 20)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def coloured(state: str, width: int = 0) -> str:
    return click.style(state.ljust(width), fg=COLOURS.get(state), dim=state not in COLOURS)


def task_line(task_id: str, state: str, title: str, detail: str = "") -> str:
    return f"{task_id:>6}  {coloured(state, 9)}  {printable(title)}" + (f"  ({printable(detail)})" if detail else "")


def counts_text(counts: Mapping[State, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in _COUNT_ORDER if counts.get(state)) or "no tasks"


def not_run_again(status: Status) -> str:
    assert status.main_task
    submitted, completed = status.main_task.created_at.astimezone(), status.main_task.completed_at
    standing = f"completed at {completed.astimezone():%F %T}" if completed else f"its outcome is {status.outcome}"
    return (
        f'The plan "{status.group_id}" already ran: it was submitted at {submitted:%F %T}, and {standing}. '
        "Nothing new was stored. For a new run, pass --again."
    )


def print_outcome(status: Status) -> None:
    title = printable(f'{status.group_id} "{status.main_task.title}"') if status.main_task else "Tasks"
    click.echo(f"{title}: {coloured(status.outcome)} ({counts_text(status.counts)})")
    if status.reason:
        say(status.reason)
