"""What other trackers' files have in common: loose values, repeated ids, and statuses that must not start work."""

import json
from collections import Counter, defaultdict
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
    """An id or some words, whether written as a number or as text. Half of an emoji becomes a question mark."""
    if isinstance(value, Decimal):
        return value.spelling.removesuffix(".0")
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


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
        self._made: list[TaskRecord] = []

    def add(self, key: str, title: object, status: object, notes: list[str] | None = None, **given: Any) -> TaskRecord:
        """No task arrives running, or with a handler. What can't be kept in its own field is kept as a note."""
        self._seen[key] += 1
        name, status, notes = text(title) or "(untitled)", text(status).lower(), list(notes or ())
        if self._seen[key] > 1:
            self.cargo.remarks.append(f'The id {key} is repeated, by "{name[:60]}". Dependencies on it mean the first.')
            key = f"{key}#{self._seen[key]}"
        if len(name) > limits.TITLE:
            given["description"] = f"{name}\n\n{given.get('description') or ''}".strip()
        notes += self._trim(key, given)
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

    def _trim(self, key: str, given: dict[str, Any]) -> list[str]:
        """Cut what is past a limit, and return that as notes."""
        description, all_tags = given.get("description") or "", given.get("tags") or []
        given["description"] = description[: limits.DESCRIPTION]
        given["tags"] = [tag for tag in all_tags if len(tag) <= limits.NAME][: limits.TAGS]
        excess = {
            "description": description[limits.DESCRIPTION :],
            "tags": ", ".join(sorted({*all_tags} - {*given["tags"]})),
        }
        self.cargo.remarks += [
            f"{key}: what did not fit in its {name} is kept in notes." for name in excess if excess[name]
        ]
        return [f"The rest of its {name}: {rest}" for name, rest in excess.items() if rest]

    def finish(self) -> Cargo:
        """Work in a cancelled task is cancelled too. A main task made for the import follows its subtasks."""
        tasks, states = {task.id: task for task in self.cargo.tasks}, defaultdict[str, set[State]](set)
        roots: dict[str | None, str] = {}
        for task in tasks.values():
            if task.state == "pending" and task.parent_id and tasks[task.parent_id].state == "cancelled":
                self.cargo.remarks.append(f"{task.label} is cancelled, because its parent is.")
                task.execution_status.state = "cancelled"
            states[roots.setdefault(task.id, roots.get(task.parent_id, task.id))] |= (
                {task.state} if task.parent_id else set()
            )
        for main in self._made:
            if states[main.id] and states[main.id] <= {"completed", "cancelled"}:
                main.execution_status.state = "completed" if "completed" in states[main.id] else "cancelled"
        return self.cargo

    def add_main(self, key: str, name: str, **given: Any) -> TaskRecord:
        """A main task for a group that has none in the file."""
        self._made.append(main := self.add(key, name, "", None, group_id=name[: limits.NAME], **given))
        main.subtask_count = 0
        return main


def _note(note: str, start: int, now: datetime, source: str) -> dict[str, Any]:
    """MemTask starts a note with its time."""
    stamp, _, rest = note.partition(": ")
    written = instant(stamp) if rest and "T" in stamp else None
    return {"at": written or now, "by": source, "text": (rest if written else note)[start : start + limits.NOTE] or "."}
