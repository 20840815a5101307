"""Turns another tracker's items into tasks and memories, keeping all that they say and starting no work.

A reader pops the fields that it has a place for, and hands over what is left as `rest`.
"""

import hashlib
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

from taskloom.trackers.values import as_lines, instant, keyword, text
from taskloom_core import InvalidInputError
from taskloom_core.admin.transfer.records import FINISHED, LABEL, OTHER_FIELDS, Cargo, TaskRecord, label_of
from taskloom_core.memory.store import Memory, Metadata
from taskloom_core.model import limits
from taskloom_core.model.inputs import State
from taskloom_core.model.parsing import parse

_DONE = {"done", "completed", "complete"}
_CANCELLED = {"cancelled", "canceled"}
_UNREMARKABLE = {"", "pending", "todo", "ready", *_DONE, *_CANCELLED}
_PRIORITIES = {"low": "low", "medium": "medium", "high": "high", "critical": "high", "urgent": "high"}
_TIMED_NOTE = re.compile(r"([\d-]+T\S+):\s(.+)", re.DOTALL)  # MemTask starts a note with its time
# An imported task's notes leave room for those of the people who will work on it.
_MOST_NOTES, _MOST_NOTE_BYTES = limits.NOTES * 9 // 10, limits.NOTE_BYTES * 9 // 10


def _pieces(whole: str, size: int) -> list[str]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:24]


def _split_tags(all_tags: list[str]) -> tuple[list[str], list[str]]:
    """The tags that are within the limits, and the others."""
    kept = [tag for tag in all_tags if len(tag) <= limits.NAME][: limits.TAGS]
    return kept, [tag for tag in all_tags if tag not in kept]


class Builder:
    def __init__(self, cargo: Cargo) -> None:
        self.cargo, self._seen = cargo, Counter[str]()
        self._tasks: dict[str | None, TaskRecord] = {}
        self._memory_ids: set[str] = set()
        self._now = datetime.now(UTC)

    def state(self, status: object, parent_id: str | None) -> State:
        """The state that a task arrives in. A parent that is done or cancelled is trusted over its open subtasks."""
        word = keyword(status)
        if word in _DONE or word in _CANCELLED:
            return "completed" if word in _DONE else "cancelled"
        return self._tasks[parent_id].state if parent_id else "pending"

    def add(
        self, key: str, title: object, status: object, rest: dict[str, Any], notes: list[str], **given: Any
    ) -> TaskRecord:
        """No task arrives running, or with a handler."""
        self._seen[key] += 1
        name, status, source = text(title) or "(untitled)", keyword(status), self.cargo.source
        if self._seen[key] > 1:
            self.cargo.remarks.append(
                f'The id {key} is repeated, by "{name[:LABEL]}". Dependencies on it mean the first.'
            )
            key = f"{key}#{self._seen[key]}"
        label, remarks = label_of(key, name), self.cargo.task_remarks[key]
        given["tags"], more_tags = _split_tags(given.get("tags") or [])
        links = given.get("linked_memories") or []
        given["linked_memories"] = links[: limits.LINKS]
        excess = {"more tags": more_tags, "more linked memories": links[limits.LINKS :]}
        if any(excess.values()):
            remarks.append(f"{label}: the tags or links that did not fit are kept in its description.")
        whole_title = name if len(name) > limits.TITLE else ""
        description = self._with_rest([whole_title, given.get("description")], rest | excess)
        given["description"] = description[: limits.DESCRIPTION]
        if overflow := description[limits.DESCRIPTION :]:
            remarks.append(f"{label}: what did not fit in its description is kept in notes.")
            notes.append(f"The rest of its description: {overflow}")
        state = self.state(status, given.get("parent_id"))
        if state != self.state(status, None):
            outcome = (
                "closed, because its parent is done" if state == "completed" else "cancelled, because its parent is"
            )
            remarks.append(f"{label} is {outcome}.")
            notes.append(f"Its status in {source} was {status or 'open'}. It was {outcome}.")
        elif status not in _UNREMARKABLE:
            notes.append(f"Its status in {source} was {status}.")
        if (priority := keyword(given.pop("priority", None))) and priority != _PRIORITIES.get(priority):
            notes.append(f"Its priority in {source} was {priority}.")
        for field in ("due_date", "created_at", "completed_at"):
            if (written := text(given.get(field))) and not instant(written):
                remarks.append(f'{label}: "{written[:60]}" is not an ISO 8601 date, so it is kept as a note.')
                notes.append(f"Its {field.replace('_', ' ')} was {written}.")
                written = ""
            given[field] = written if field == "due_date" else instant(written)
        given["notes"], unfitted = self._notes(notes)
        if unfitted:
            remarks.append(f'{label}: the notes that did not fit are kept as memories with the tag "imported".')
            kept = self.add_memory(_digest(key + unfitted), unfitted, {}, f"More notes of {label}", ["imported"])
            given["linked_memories"] += kept[: limits.LINKS - len(given["linked_memories"])]
        given |= {
            "id": key,
            "title": name[: limits.TITLE],
            "priority": _PRIORITIES.get(priority),
            "execution_status": {"state": state},
        }
        try:
            task = self._tasks[key] = parse(TaskRecord, {field: value for field, value in given.items() if value})
        except InvalidInputError as error:
            raise InvalidInputError(f"Task {label}: {error}") from None
        self.cargo.tasks.append(task)
        return task

    def add_main(self, key: str, name: str, rest: dict[str, Any], **given: Any) -> TaskRecord:
        """A main task for a group that has none in the file."""
        main = self.add(key, name, "", rest, [], group_id=name[: limits.NAME], **given)
        main.subtask_count = 0
        self.cargo.made_mains.append(main)
        return main

    def add_memory(
        self,
        key: str,
        content: str,
        rest: dict[str, Any],
        summary: str,
        tags: list[str],
        created: datetime | None = None,
        updated: datetime | None = None,
    ) -> list[str]:
        """Returns its id, and those of the memories that continue it if it is too long for one."""
        tags, more_tags = _split_tags(tags)
        excess = {"more tags": more_tags, "whole summary": summary if len(summary) > limits.NOTE else ""}
        pieces = _pieces(self._with_rest([content], rest | excess) or "(empty)", limits.DESCRIPTION)
        if len(pieces) > 1:
            self.cargo.remarks.append(f"The memory {key} is too long for one, so it is kept as {len(pieces)}.")
        created = created or self._now
        metadata, ids = Metadata(created_at=created, updated_at=updated or created, tags=tags), []
        for piece in pieces:
            while key in self._memory_ids:
                key += "#"
            self._memory_ids.add(key)
            ids.append(key)
            self.cargo.memories.append(
                Memory(id=key, content=piece, summary=summary[: limits.NOTE] or None, metadata=metadata)
            )
        return ids

    def _with_rest(self, paragraphs: list[str | None], rest: dict[str, Any]) -> str:
        if lines := "\n".join(as_lines(rest)):
            paragraphs = [*paragraphs, OTHER_FIELDS + self.cargo.source, lines]
        return "\n\n".join(filter(None, paragraphs))

    def _notes(self, notes: list[str]) -> tuple[list[dict[str, Any]], str]:
        """The notes that a task has room for, and the text of the others."""
        kept: list[dict[str, Any]] = []
        size = 0
        for place, note in enumerate(notes):
            timed = _TIMED_NOTE.fullmatch(note)
            written = instant(timed[1]) if timed else None
            pieces = _pieces(timed[2] if timed and written else note, limits.NOTE)
            size += len(note.encode())
            if len(kept) + len(pieces) > _MOST_NOTES or size > _MOST_NOTE_BYTES:
                return kept, "\n\n".join(notes[place:])
            kept += [{"at": written or self._now, "by": self.cargo.source, "text": piece} for piece in pieces]
        return kept, ""

    def finish(self, rest: dict[str, Any]) -> Cargo:
        """`rest` is what belongs to the file as a whole. A main task made for the import follows its subtasks."""
        if content := self._with_rest([], rest):
            self.cargo.remarks.append('The fields outside any task are kept as a memory with the tag "imported".')
            self.add_memory(_digest(content), content, {}, f"Other fields in {self.cargo.source}", ["imported"])
        states = defaultdict[str | None, set[State]](set)
        for task in self.cargo.tasks:
            states[task.parent_id].add(task.state)
        for main in self.cargo.made_mains:
            if states[main.id] and states[main.id].issubset(FINISHED):
                main.execution_status.state = "completed" if "completed" in states[main.id] else "cancelled"
        return self.cargo
