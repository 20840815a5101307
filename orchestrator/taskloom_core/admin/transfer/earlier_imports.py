"""Finds which of a file's tasks were imported before.

A task's origin is a hash of its source, id, title and creation time. Task Master's tasks have only their tag's
time, which it sometimes rewrites, and every project has a task 1 in a tag "master". So a group that has no task of
its own in the file is recognised by the tasks in it, and then keeps the time that it was first imported with.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from taskloom_core.admin.transfer.records import OTHER_FIELDS, Cargo, Entry, TaskRecord, optional_timestamp
from taskloom_core.model import json_values, limits, times
from taskloom_core.model.parsing import task_number
from taskloom_core.store.engine import Engine

_A_CALL = 500
_TELLING_TITLES = 5  # fewer equal titles could be two projects' "Set up", "Build" and "Test"
_OPENING = 200


class Found(NamedTuple):
    id: str
    state: str


def origin(*parts: object) -> str:
    return hashlib.sha256(json_values.as_text(parts).encode()).hexdigest()[:24]


def read_each(engine: Engine, name: str, sought: Sequence[object]) -> Iterator[Any]:
    """The engine's answer for each thing sought. One call may answer only the first few."""
    start = 0
    while start < len(sought):
        answers = engine.read(name, {"sought": sought[start : start + _A_CALL]})
        yield from answers
        start += len(answers)


def _task_origin(cargo: Cargo, task: TaskRecord | Entry, created: int | None) -> str:
    return origin("task", cargo.source, task.id, created, "" if cargo.header else task.title)


def _opening(description: str | None) -> str:
    """The start of what a task is about, which stays when details are added to it."""
    lines = (description or "").partition(OTHER_FIELDS)[0].splitlines()
    return next((line[:_OPENING] for line in lines if line and not line.startswith("## ")), "")


class _Group:
    """A group that was made for the import, and the stored groups of its name."""

    def __init__(self, engine: Engine, cargo: Cargo, main: TaskRecord, members: list[TaskRecord]) -> None:
        self._engine, self._cargo, self._main = engine, cargo, main
        self._children = [task for task in members if task.parent_id == main.id]
        self._shares_time = cargo.source == "Task Master"
        self._dated = [main, *members] if self._shares_time else [main]

    def _likeness(self, stored: dict[str, Any], created: datetime | None) -> tuple[int, int, bool] | None:
        """How alike a stored group is, or None if it is another project's."""
        sought = [
            _task_origin(self._cargo, task, optional_timestamp(created if self._shares_time else task.created_at))
            for task in self._children
        ]
        pairs = zip(self._children, read_each(self._engine, "imported", sought), strict=True)
        agreements = [
            _opening(task.description) == _opening(found.get("description"))
            for task, found in pairs
            if found and (self._shares_time or found["root"] in (stored["id"], found["id"]))
        ]
        titles, descriptions = len(agreements), sum(agreements)
        size, same_time = (
            min(len(self._children), stored["size"]),
            optional_timestamp(created) == optional_timestamp(self._main.created_at),
        )
        if not size:
            is_same = same_time or _opening(self._main.description) == _opening(stored.get("description"))
        elif same_time and created:
            is_same = descriptions > 0 or titles * 2 >= size
        else:
            is_same = (titles if same_time or titles >= _TELLING_TITLES else descriptions) * 2 > size
        return (titles, descriptions, same_time) if is_same else None

    def take_its_time(self, namesakes: list[dict[str, Any]]) -> None:
        """Give it the time of the stored group that it is, or else a time that none of them has."""
        main, taken, alike = self._main, set(), []
        for stored in namesakes:
            for created in (times.from_timestamp(stored["created"]), None):
                if stored["origin"] == _task_origin(self._cargo, main, optional_timestamp(created)):
                    taken.add(optional_timestamp(created))
                    if likeness := self._likeness(stored, created):
                        alike.append((likeness, created, stored["id"]))
        created = main.created_at
        if alike:
            (_, _, same_time), created, number = max(alike, key=lambda candidate: candidate[0])
            if not same_time and main.created_at:
                self._cargo.remarks.append(f"{main.label} has another creation time than t{number}, but is that group.")
        else:
            while optional_timestamp(created) in taken:
                created = created + timedelta(milliseconds=1) if created else datetime.now(UTC)
            if taken:
                self._cargo.remarks.append(
                    f"{main.label} is a new group: the earlier one of that name has other tasks."
                )
        for task in self._dated:
            task.created_at = created


def _recognise_groups(engine: Engine, cargo: Cargo) -> None:
    members: dict[str, list[TaskRecord]] = defaultdict(list)
    roots: dict[str | None, str] = {}
    for task in cargo.tasks:  # other trackers' readers give parents first
        root = roots[task.id] = roots.get(task.parent_id, task.id)
        members[root] += [task] if task.parent_id else []
    numbers: dict[str, list[str]] = defaultdict(list)
    groups = engine.persist(lambda: dict(engine.redis.hscan_iter(engine.prefix + "groups", count=limits.PAGE)))
    for name, number in groups.items():
        numbers[name.decode().rstrip("-")].append(number.decode())  # a name that was taken gained hyphens
    for main in cargo.made_mains:
        namesakes = read_each(engine, "imported_groups", sorted(numbers[(main.group_id or "").rstrip("-")], key=int))
        _Group(engine, cargo, main, members[main.id]).take_its_time([*filter(None, namesakes)])


def recognise(engine: Engine, cargo: Cargo) -> tuple[list[Entry], dict[str, str], dict[str, Found]]:
    """The file's tasks; and, by the file's ids, each one's origin and those that are stored already."""
    if cargo.made_mains:
        _recognise_groups(engine, cargo)
    entries = cargo.entries()
    origins = {task.id: _task_origin(cargo, task, task.created) for task in entries}
    sought = [
        (origins[task.id], task_number(task.id), task.created or 0) if cargo.header else (origins[task.id],)
        for task in entries
    ]
    found = zip(entries, read_each(engine, "origins", sought), strict=True)
    return entries, origins, {task.id: Found(*one) for task, one in found if one}
