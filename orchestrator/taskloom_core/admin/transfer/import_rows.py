"""Imported tasks as the rows that lua/ops/add.lua stores, each with its past."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from taskloom_core.admin.transfer.graph_repair import Repair
from taskloom_core.admin.transfer.new_subtasks import Joining
from taskloom_core.admin.transfer.records import FINISHED, Cargo, Counters, Entry, TaskRecord
from taskloom_core.model import json_values, limits
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.outputs import Attempt, Feedback, GivenVerdict, TaskNote
from taskloom_core.model.references import ResultOf
from taskloom_core.projects.places import directory_entry
from taskloom_core.store.wire import encode_tasks, task_rows

_INTERRUPTED = "It was running when it was exported, and retryOnFailure is false, so it was not run again."


def _entry(entry: Attempt | TaskNote | Feedback | GivenVerdict) -> str:
    values = entry.model_dump(by_alias=False, exclude_none=True)
    return encode_tasks.as_text(
        {name: encode_tasks.timestamp(value) if name.endswith("at") else value for name, value in values.items()}
    )


def _as_it_arrives(task: TaskRecord, entry: Entry) -> TaskRecord:
    """The file's task, with what the import has decided about it."""
    status = task.execution_status.model_copy(update={"state": entry.state})
    task = task.model_copy(update={"execution_status": status, "execution_order": entry.execution_order})
    if entry.is_sent_back:
        task.result = task.completed_at = task.verification_status = task.verification_notes = None
        task.verdict, task.counters = (
            None,
            task.counters and task.counters.model_copy(update={"checked": None, "closed": None}),
        )
        if task.counters and entry.subtask_count is None:
            task.counters = task.counters.model_copy(update={"expanded": None, "reopened": None})
    if entry.was_interrupted and entry.state == "failed":
        status.last_error = _INTERRUPTED
    return task


def _past(task: TaskRecord) -> dict[str, Any]:
    """The task's state, times, attempts and notes."""
    status, history = task.execution_status, list(task.history)
    past: dict[str, Any] = {"state": status.state, "attempts": status.attempts, "order": task.execution_order}
    times = {"created": task.created_at, "changed": task.completed_at}
    if status.state == "running":
        past["holder"], times["started"] = status.claimed_by, status.started_at
    elif status.state == "scheduled":
        past["state"], times["due"] = "scheduled" if status.scheduled_for else "ready", status.scheduled_for
    elif status.state == "pending":  # a signal's deadline
        times["due"] = status.scheduled_for
    elif (
        status.state == "completed"
        and history
        and history[-1].ended_at == task.completed_at
        and history[-1].outcome == "completed"
    ):
        last = history.pop()  # the engine keeps the attempt that succeeded in the record, not in the history
        past["holder"], times["started"] = last.by, last.started_at
        past["directory"] = last.directory and directory_entry(last.directory)
    past |= {name: encode_tasks.timestamp(time) for name, time in times.items() if time}
    past |= {"history": [*map(_entry, history)], "notes": [*map(_entry, task.notes)]}
    past["is_being_checked"] = (task.counters and task.counters.is_being_checked and status.state == "running") or None
    past["signals"] = [
        {
            "name": one.name,
            "by": one.by,
            "at": encode_tasks.timestamp(one.at),
            "payload": json_values.encode(one.payload, "A payload"),
        }
        for one in task.signals
    ] or None
    return {name: value for name, value in past.items() if value is not None}


def _texts_of_work(task: TaskRecord) -> dict[str, Any]:
    status = task.execution_status
    result = None if task.result is None else json_values.encode(task.result, "The result")
    return {
        "error": status.last_error,
        "progress": status.progress,
        "verdict_notes": task.verification_notes,
        "result": result,
        "key": task.key,
        "verdict_by": task.verdict and task.verification_method and _entry(task.verdict),
        "feedback": task.feedback and f"[{','.join(map(_entry, task.feedback))}]",
        "options": task.counters and task.counters.is_question and task.options and encode_tasks.as_text(task.options),
    }


def _settings_of_work(task: TaskRecord, has_history: bool) -> dict[str, Any]:
    return {
        "history": has_history,
        "notes": len(task.notes),
        "erred": bool(task.execution_status.last_error),
        "note_bytes": sum(len(note.text.encode()) for note in task.notes),
        "feedback": bool(task.feedback),
        **(
            task.counters.model_dump(by_alias=False, exclude={"fate", "is_being_checked", "is_lease_paused"})
            if task.counters
            else {}
        ),
        "verdict": task.verification_status if task.verification_status != "pending" else None,
    }


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _container_flags(task: TaskRecord, children: list[Entry], is_ours: bool) -> dict[str, Any]:
    """What makes a container's stored state follow from its children. Our own exports say if it was reopened."""
    all_finished = not is_ours and all(child.state in FINISHED for child in children)
    is_done = task.state in ("completed", "verifying") or task.verification_status == "failed"
    counters, has_cancelled = task.counters or Counters(), any(child.state == "cancelled" for child in children)
    follows_from_children = has_cancelled and all(child.is_finished for child in children)
    was_reopened = bool(counters.reopened) and not is_done
    return {
        "cancelled": counters.cancelled or (task.state == "cancelled" and not follows_from_children),
        "skipped": task.state == "skipped",
        "closed": counters.closed or (is_done and (has_cancelled or not children)),
        "reopened": was_reopened or (bool(children) and all_finished and not is_done and task.state != "cancelled"),
    }


class Restoration:
    """`places` gives each task's distance from the first new id. Rows are made one at a time, as they are wanted."""

    def __init__(
        self, cargo: Cargo, repair: Repair, joining: Joining, places: dict[str, int], origins: dict[str, str]
    ) -> None:
        self._cargo, self._repair, self._origins = cargo, repair, origins
        self._places, self._stored = places, joining.numbers
        self._depths: dict[str | None, int] = {None: -1}
        self._last_orders: dict[str, int] = {}
        self._roots: dict[str | None, str] = {}
        for parent in repair.children.keys() & joining.stored.keys():
            line = list(joining.upwards(parent))
            self._roots[parent], self._depths[parent] = line[-1], len(line) - 1
        for task in repair.parents_first:
            root = self._roots[task.id] = self._roots.get(task.parent_id, task.id)
            self._depths[task.id] = self._depths[task.parent_id] + 1
            if root in joining.stored:  # the engine puts it last in its group
                task.execution_order = None
                continue
            if task.execution_order is None:
                task.execution_order = self._last_orders.get(root, -1) + 1
            self._last_orders[root] = max(self._last_orders.get(root, 0), task.execution_order)
        self.needs_fates = False  # known once the rows have been made
        self.levels = max(self._depths.values())
        if self.levels > limits.DEPTH:
            raise InvalidInputError(f"That would nest tasks {self.levels} deep, and the limit is {limits.DEPTH}.")

    def chunks(self, memories: dict[str, str]) -> Iterator[dict[str, Any]]:
        """`memories` maps the file's ids to stored ones."""
        tasks, places, most = self._repair.parents_first, self._places, limits.STORED_DEPENDENCIES
        for task in tasks:
            outside = self._outside(task)
            for start in range(0, len(outside) if len(outside) > most else 0, most):
                yield {"outside": outside[start : start + most], "dependent": places[task.id]}
        edges = [
            end
            for task in tasks
            for other in task.dependencies
            if other in places
            for end in (places[task.id], places[other])
        ]
        yield from task_rows.in_chunks(self._rows(memories), edges)

    def _outside(self, task: Entry) -> list[str]:
        return [self._stored[other] for other in task.dependencies if other not in self._places]

    def _rows(self, memories: dict[str, str]) -> Iterator[task_rows.Row]:
        for entry in self._repair.parents_first:
            try:
                yield self._row(entry, _as_it_arrives(self._cargo.task(entry.key), entry), memories)
            except InvalidInputError as error:
                raise InvalidInputError(f"{entry.label}: {error}") from None

    def _row(self, entry: Entry, task: TaskRecord, memories: dict[str, str]) -> task_rows.Row:
        place, children = self._places[task.id], self._repair.children.get(task.id, [])
        past = _past(task) | {"origin": self._origins[task.id]}
        texts, settings = _texts_of_work(task), _settings_of_work(task, bool(past["history"]))
        extras: dict[str, Any] = {}
        if entry.fate != "open" and entry.state != "completed":
            past["fate"] = entry.fate
        if task.asked_by in self._places:
            past["asked_by"] = self._places[task.asked_by] - place
        self.needs_fates |= bool(
            task.allow_failure or entry.run_when or entry.fate in ("failed", "stopped", "bypassed")
        )
        if links := [memories[link] for link in task.linked_memories if link in memories]:
            texts["links"] = encode_tasks.as_text(links)
        if entry.was_interrupted and task.execution_status.attempts:
            settings["numbered"] = True
        if children or entry.subtask_count is not None:
            extras["container"], past["state"] = True, task.state
            settings |= _container_flags(task, children, self._cargo.header is not None)
        if not entry.parent_id and (entry.group_id or "container" in extras):
            extras["group"], settings["last_order"] = entry.group_id or "", self._last_orders[task.id]
            texts["fingerprints"] = task.fingerprint
        inside, outside = [other for other in entry.dependencies if other in self._places], self._outside(entry)
        is_linked = len(outside) > limits.STORED_DEPENDENCIES  # `chunks` has then sent them ahead of the row
        extras |= {"linked": True} if is_linked else {"outside": outside}
        settings["outside"] = is_linked or any(self._roots[other] != self._roots[task.id] for other in inside)

        fields = encode_tasks.fields_of(task, partial(self._target_of, place))
        fields.texts |= _without_blanks(texts)
        fields.settings |= _without_blanks(settings)
        if entry.parent_id in self._stored:
            # The engine indexes tags and containers by group, so it sets them after the task has joined its parent's.
            late = {"tags": fields.texts.pop("tags", False), "container": extras.pop("container", False)}
            late["key"] = fields.texts.pop("key", False)
            past["joins"] = {"parent": self._stored[entry.parent_id], **late}
        parent = self._places.get(entry.parent_id or "", task_rows.NO_PARENT)
        extras["fates"] = Counter(map(self._repair.fate_of, inside))
        row = task_rows.build(place, parent, 0, task.title, fields)
        task_rows.add_past(row, past, extras)
        return row

    def _target_of(self, place: int, reference: ResultOf) -> int | str:
        """A reference to a task that is gone is pointed at its own task, so that it finds no result, as before."""
        source = str(reference.task)
        return self._stored.get(source) or self._places.get(source, place) - place
