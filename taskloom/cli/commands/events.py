"""`taskloom events`."""

from contextlib import suppress
from datetime import datetime

import click

from taskloom.cli import arguments, options, terminal
from taskloom_core import Orchestrator, UnavailableError
from taskloom_core.model.outputs import Row
from taskloom_core.store.protocol import Event

_IDS_A_CALL = 500


def _print(tasks: Orchestrator, events: list[Event], group: Row | None, as_json: bool) -> None:
    main = group.id[1:] if group else None
    changes = [(one.id, *change) for one in events if not main or main in one.groups for change in one.tasks.items()]
    for start in range(0, len(changes), _IDS_A_CALL):
        some = changes[start : start + _IDS_A_CALL]
        rows = {row.id: row for row in tasks.rows([task_id for _, task_id, _ in some])}
        for event_id, task_id, state in some:
            row, at = rows.get(task_id), datetime.fromtimestamp(int(event_id.partition("-")[0]) / 1000).astimezone()
            title, group_id = (row.title, row.group_id) if row else (None, None)
            if group and row and group_id != group.group_id:
                continue
            if as_json:
                fields = {"at": at.isoformat(), "id": task_id, "state": state, "title": title, "groupId": group_id}
                terminal.print_json({name: value for name, value in fields.items() if value})
            else:
                click.echo(f"{at:%F %T}{terminal.task_line(task_id, state, title or '', group_id or '')}")


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on printing them as they happen.")
@click.option("-g", "--group", metavar="GROUP", shell_complete=arguments.complete_group, help="Only in this group.")
@click.option(
    "-n", "--limit", type=click.IntRange(0, 1000), default=20, show_default=True, help="Earlier calls to show."
)
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each.")
@options.with_tasks
def events(tasks: Orchestrator, follow: bool, group: str | None, limit: int, as_json: bool) -> None:
    """Print the latest changes to tasks, oldest first."""
    main = tasks.rows([f"t{tasks.progress(group).main_id}"])[0] if group else None
    feed = tasks.feed()
    _print(tasks, feed.earlier(limit), main, as_json)

    def print_new() -> bool:
        with suppress(UnavailableError):
            _print(tasks, feed.read(0), main, as_json)
        if feed.has_gap:
            terminal.warn("Some changes came too fast to be followed, and are missing here.")
        return False

    if follow:
        with suppress(KeyboardInterrupt):
            feed.follow(print_new)
