"""What other trackers' files have in common: loose values, repeated ids, and statuses that must not start work."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator import InvalidInputError, limits
from orchestrator.inputs import State, moment
from orchestrator.parsing import parse
from orchestrator.transfer.records import Cargo, TaskRecord

_DONE = {"done", "completed", "complete"}
_CANCELLED = {"cancelled", "canceled"}
_UNREMARKABLE = {"", "pending", "todo", "ready", *_DONE, *_CANCELLED}
_PRIORITIES = {"low": "low", "medium": "medium", "high": "high", "critical": "high", "urgent": "high"}


def decode(text: str, path: Path) -> Any:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON: {error}.") from None


class Decimal(float):
    """A number that remembers its spelling, since the subtask 3.10 is not 3.1."""

    spelling: str

    def __new__(cls, spelling: str) -> "Decimal":
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def text(value: object) -> str:
    """An id or a word, whether it was written as a number or as text."""
    return (
        "" if value is None else value.spelling.removesuffix(".0") if isinstance(value, Decimal) else str(value).strip()
    )


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def objects(value: object, what: str) -> list[dict[str, Any]]:
    if not all(isinstance(item, dict) for item in listed(value)):
        raise InvalidInputError(f"Each of the {what} should be an object.")
    return listed(value)


def tags(value: object) -> list[str]:
    return list(dict.fromkeys(filter(None, map(text, listed(value)))))


def instant(value: object) -> datetime | None:
    try:
        found = datetime.fromisoformat(moment(value).isoformat())
    except ValueError:
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


class Builder:
    def __init__(self, cargo: Cargo) -> None:
        self.cargo, self._seen = cargo, Counter[str]()

    def add(self, key: str, title: object, status: object, notes: list[str] | None = None, **given: Any) -> TaskRecord:
        """No task arrives running, or with a handler. What can't be kept in its own field is kept as a note."""
        self._seen[key] += 1
        name, status, notes = text(title) or "(untitled)", text(status).lower(), list(notes or ())
        if self._seen[key] > 1:
            self.cargo.remarks.append(f'The id {key} is repeated, by "{name[:60]}". Dependencies on it mean the first.')
            key = f"{key}#{self._seen[key]}"
        if len(name) > limits.TITLE:
            given["description"] = f"{name}\n\n{given.get('description') or ''}".strip()
        if status not in _UNREMARKABLE:
            notes.append(f"Its status in {self.cargo.source} was {status}.")
        if (priority := text(given.pop("priority", None)).lower()) and priority != _PRIORITIES.get(priority):
            notes.append(f"Its priority in {self.cargo.source} was {priority}.")
        for field in ("due_date", "created_at", "completed_at"):
            if given.get(field) and not instant(given[field]):
                self.cargo.remarks.append(f'{key}: "{given[field]}" is not an ISO 8601 date, so it is kept as a note.')
                notes.append(f"Its {field.replace('_', ' ')} was {given.pop(field)}.")
            elif field != "due_date":
                given[field] = instant(given.get(field))
        state = "completed" if status in _DONE else "cancelled" if status in _CANCELLED else "pending"
        now = datetime.now(UTC)
        given |= {
            "id": key,
            "title": name[: limits.TITLE],
            "priority": _PRIORITIES.get(priority),
            "execution_status": {"state": state},
        }
        given["notes"] = [
            _note(note, start, now, self.cargo.source) for note in notes for start in range(0, len(note), limits.NOTE)
        ]
        try:
            task = parse(TaskRecord, {field: value for field, value in given.items() if value})
        except InvalidInputError as error:
            raise InvalidInputError(f'Task {key} "{name[:60]}": {error}') from None
        self.cargo.tasks.append(task)
        return task

    def finish(self) -> Cargo:
        """A parent whose subtasks are all finished is finished too, as it would have become here."""
        children: dict[str | None, list[TaskRecord]] = {}
        for task in self.cargo.tasks:
            children.setdefault(task.parent_id, []).append(task)
        for task in sorted(self.cargo.tasks, key=lambda task: task.parent_id is None):
            below = [one for child in children.get(task.id, ()) for one in (child, *children.get(child.id, ()))]
            states = {one.state for one in below}
            if task.state == "cancelled":
                for child in children.get(task.id, ()):
                    child.execution_status.state = "completed" if child.state == "completed" else "cancelled"
            elif task.state == "pending" and states and states <= {"completed", "cancelled"}:
                finished: State = "verifying" if task.verification_method else "completed"
                task.execution_status.state = finished if "completed" in states else "cancelled"
        return self.cargo


def _note(note: str, start: int, now: datetime, source: str) -> dict[str, Any]:
    """MemTask starts a note with its time."""
    stamp, _, rest = note.partition(": ")
    written = instant(stamp) if rest and "T" in stamp else None
    return {"at": written or now, "by": source, "text": (rest if written else note)[start : start + limits.NOTE] or "."}
