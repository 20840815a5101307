"""Follows a group from its events: live on a terminal, and in plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import click

from taskloom.cli import terminal
from taskloom_core import NotFoundError, Orchestrator, UnavailableError
from taskloom_core.logs import printable
from taskloom_core.model.inputs import State
from taskloom_core.model.outputs import Progress, Row
from taskloom_core.store.event_feed import Feed

Show = Callable[[Progress, list[str]], object]

_NOTABLE = ("completed", "failed", "scheduled", "verifying", "cancelled", "skipped")
_SHOWN_RUNNING = 8


class Watcher:
    def __init__(self, tasks: Orchestrator, group_id: str, feed: Feed, out: IO[str], titles: dict[str, str]) -> None:
        self._tasks, self._group_id, self._feed, self._out, self._titles = tasks, group_id, feed, out, titles
        self._reason: str | None = None
        self._is_idle = self._has_looked = False

    def follow(self, check: Callable[[], None] | None = None, *, through_waits: bool = False) -> None:
        """Return when workers can do no more or, with `through_waits`, when nobody can."""
        with self._display() as show:

            def is_over() -> bool:
                with suppress(UnavailableError):
                    if self._look(show, through_waits):
                        return True
                if check:
                    check()
                return False

            self._feed.follow(is_over)

    def _look(self, show: Show, through_waits: bool) -> bool:
        """Show what has happened since the last look. Returns whether there is no more to wait for."""
        progress = self._tasks.progress(self._group_id)
        events = self._feed.read(0)
        changes = [event.tasks for event in events if progress.main_id in event.groups]
        lines = [line for tasks in changes for line in self._lines(tasks)]
        if progress.reason and progress.reason != self._reason:
            lines.append(progress.reason)
        self._reason = progress.reason
        show(progress, lines)
        if not (progress.outcome == "running" or (through_waits and progress.outcome == "waiting")):
            return not self._feed.skipped
        # Nothing is waited for before the first look, so it says nothing of how quiet the workspace is.
        was_idle, self._is_idle, self._has_looked = self._is_idle, self._has_looked and not events, True
        return was_idle and not changes and not through_waits and self._lacks_workers()

    def _rows(self, state: State, limit: int) -> list[Row]:
        wanted = {"groupId": self._group_id, "state": state, "limit": limit}
        return [row for row in self._tasks.cards(wanted).tasks if not row.container]

    def _lacks_workers(self) -> bool:
        missing = self._tasks.status(self._group_id, limit=1, container_result=False).missing_handlers
        running = self._rows("running", 200) if missing else []
        if not missing or not all(row.check_task for row in running) or self._rows("scheduled", 1):
            return False
        wanted = {row.handler for row in self._rows("ready", 1000)} | {row.check for row in running}
        return not any(self._tasks.is_offered(name) for name in wanted if name)

    def _lines(self, changes: dict[str, str]) -> Iterator[str]:
        for task_id, state in changes.items():
            if state == "completed" and task_id in self._titles:
                yield terminal.task_line(task_id, state, self._titles[task_id])
            elif state in _NOTABLE:
                with suppress(NotFoundError):
                    task = self._tasks.get(task_id, container_result=False)
                    errors = [attempt.error for attempt in task.history or () if attempt.error]
                    error = errors[-1].partition("\n")[0][:200] if errors and state in ("failed", "scheduled") else ""
                    if task.group_id == self._group_id and task.parent_id:
                        yield terminal.task_line(
                            task_id, "retrying" if error and state == "scheduled" else state, task.title, error
                        )

    @contextmanager
    def _display(self) -> Iterator[Show]:
        if not self._out.isatty():
            yield lambda _progress, lines: click.echo("".join(line + "\n" for line in lines), self._out, nl=False)
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        def show(progress: Progress, lines: list[str]) -> None:
            if lines:
                live.console.print(Text.from_ansi("\n".join(lines)))
            running = [terminal.task_line(row.id, row.state, row.title) for row in self._rows("running", 50)]
            bar = ProgressBar(sum(progress.counts.values()) or 1, progress.counts["completed"], width=48)
            footer = printable(f"{self._group_id}: {terminal.counts_text(progress.counts)}")
            rows = (Text.from_ansi(line, no_wrap=True, overflow="ellipsis") for line in running[:_SHOWN_RUNNING])
            live.update(Group(*rows, bar, Text(), Text(footer)))

        with Live(console=Console(file=self._out), transient=True, refresh_per_second=10) as live:
            yield show
