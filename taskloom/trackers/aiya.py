"""Aiya-todo's todos.json."""

from collections import Counter
from contextlib import suppress
from typing import Any

from taskloom.trackers.foreign import Builder
from taskloom.trackers.values import keyword, listed, objects, part, tags, text
from taskloom_core import InvalidInputError
from taskloom_core.admin.transfer.records import Cargo
from taskloom_core.model import json_values, limits
from taskloom_core.model.inputs import ExecutionConfig
from taskloom_core.model.parsing import parse


def _take_config(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that are valid here. Any other stays behind, to be kept as text."""
    taken = {}
    for name in config.keys() & {"toolsRequired", "params", "retryOnFailure"}:
        with suppress(InvalidInputError):
            parse(ExecutionConfig, {name: config[name]})
            json_values.encode(config[name], name)
            taken[name] = config.pop(name)
    return taken


def _take_verification(todo: dict[str, Any], is_done: bool, notes: list[str]) -> dict[str, Any]:
    method, verdict = text(todo.get("verificationMethod")), keyword(todo.get("verificationStatus"))
    remark = text(todo.get("verificationNotes"))
    if not method or max(len(method), len(remark)) > limits.NOTE:
        return {}
    del todo["verificationMethod"]
    todo.pop("verificationNotes", None)
    if is_done or verdict == "pending":
        todo.pop("verificationStatus", None)
    if is_done and verdict != "verified":  # here it would not be done
        notes.append(f"Its verification ({method}) was {verdict or 'pending'}. {remark}".strip())
        return {}
    return {"verification_method": method, "verification_status": is_done and verdict, "verification_notes": remark}


def _add(builder: Builder, todo: dict[str, Any], order: int, parent_id: str | None, group: str) -> str:
    """`order` is its place in its group, or 0."""
    status = part(todo, "executionStatus")
    state, is_ticked = keyword(status.pop("state", None)), keyword(todo.get("completed"))
    notes = [f"Its last error was: {error}"] if (error := text(status.pop("lastError", None))) else []
    if is_ticked in ("true", "false"):
        del todo["completed"]
    if is_ticked == "true":
        status["state"] = None if state in ("pending", "ready", "completed") else state
        state = "completed"
    is_done = builder.state(state, parent_id) == "completed"
    attempts = text(status.get("attempts"))
    has_attempts = attempts == "0" or (is_done and attempts.isdecimal() and float(attempts) <= limits.ATTEMPTS)
    if has_attempts:
        del status["attempts"]
    if text(todo.get("executionOrder")) == str(order):
        del todo["executionOrder"]
    if len(group) <= limits.NAME:
        todo.pop("groupId", None)
    task = builder.add(
        text(todo.pop("id", None)),
        todo.pop("title", None),
        state,
        description=text(todo.pop("description", None)),
        tags=tags(todo.pop("tags", None)),
        created_at=todo.pop("createdAt", None),
        dependencies=[*map(text, listed(todo.pop("dependencies", None)))],
        execution_config=_take_config(part(todo, "executionConfig")),
        parent_id=parent_id,
        group_id=None if parent_id else group[: limits.NAME],
        **_take_verification(todo, is_done, notes),
        rest=todo,
        notes=notes,
    )
    task.execution_status.attempts = int(attempts) if has_attempts else 0
    return task.id


def read(data: Any) -> Cargo | None:
    if not isinstance(data, dict) or not isinstance(data.get("todos"), list):
        return None
    builder, todos = Builder(Cargo("Aiya-todo")), objects(data.pop("todos"), "todos")
    data.pop("nextId", None)  # ids are given anew
    grouped = [(text(todo.get("groupId")), todo) for todo in todos]
    mains = {group: todo for group, todo in reversed(grouped) if text(todo.get("executionOrder")) == "0"}
    main_ids: dict[str, str] = {}
    sizes = Counter[str]()
    for group, todo in grouped:
        if group and group not in main_ids:
            if group in mains:
                main_ids[group] = _add(builder, mains[group], 0, None, group)
            else:
                main_ids[group] = builder.add_main(f"group {group}", group, {}).id
        if not group or todo is not mains.get(group):
            sizes[group] += bool(group)
            _add(builder, todo, sizes[group], main_ids.get(group), group)
    return builder.finish(data)
