"""Converts tasks' records: a container's counts get a place of their own, and a due date with no zone becomes local."""

from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from taskloom_core.model import limits
from taskloom_core.store.migrations.raw_workspace import PAGE, Command, RawWorkspace, pages

_MORE = 16  # where a record has the object of what most tasks lack
_STANDINGS = ("pending", "ready", "running", "paused", "failed", "completed", "cancelled")


def convert(workspace: RawWorkspace) -> None:
    # This is done in Python because Lua's JSON would round long numbers.
    tasks, due = workspace.prefix + "tasks", workspace.prefix + "due"
    stored = workspace.redis.hscan_iter(tasks, count=PAGE)
    for page in pages((number, text) for number, text in stored if b'"counts"' in text or b'"due_at"' in text):
        due_dates = workspace.redis.hmget(workspace.prefix + "due_date", [number for number, _ in page])
        commands: list[Command] = []
        for (number, text), due_date in zip(page, due_dates, strict=True):
            record = from_json(text)
            _move_counts(record)
            if due_date and (due_at := _local_due_at(due_date.decode())) is not None:
                record[_MORE]["due_at"] = due_at
                commands.append(("ZADD", due, "XX", due_at, number))
            commands.append(("HSET", tasks, number, to_json(record)))
        workspace.write(*commands)


def _move_counts(record: list[Any]) -> None:
    if counts := record[_MORE].pop("counts", None):
        record[_MORE + 1 :] = ["", [*(counts[standing] for standing in _STANDINGS), 0]]  # none was skipped
        # Format 1 let a container complete without its cancelled children, and one that has done so stays as it is.
        is_done = counts["completed"] and counts["completed"] + counts["cancelled"] == sum(counts.values())
        if is_done and counts["cancelled"] and not record[_MORE].keys() & {"reopened", "cancelled"}:
            record[_MORE]["closed"] = True


def _local_due_at(due_date: str) -> int | None:
    """In milliseconds, or None if the stored time is right. Format 1 took a date or time with no zone as UTC."""
    moment = datetime.fromisoformat(due_date if "T" in due_date else f"{due_date}T23:59:59")
    return None if moment.tzinfo or moment.year not in limits.YEARS else round(moment.timestamp() * 1000)
