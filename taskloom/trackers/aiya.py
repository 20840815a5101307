"""Aiya-todo's todos.json."""

from typing import Any

from orchestrator import limits
from orchestrator.transfer.records import Cargo
from taskloom.trackers.foreign import Builder, listed, objects, tags, text


def _part(todo: dict[str, Any], name: str) -> dict[str, Any]:
    return todo[name] if isinstance(todo.get(name), dict) else {}


def _add(builder: Builder, todo: dict[str, Any], **place: str | None) -> str:
    status, config = _part(todo, "executionStatus"), _part(todo, "executionConfig")
    state = "completed" if text(todo.get("completed")).lower() == "true" else text(status.get("state")).lower()
    notes = [f"Its last error was: {status['lastError']}"] if status.get("lastError") else []
    method, verdict = text(todo.get("verificationMethod")), text(todo.get("verificationStatus")).lower()
    remark = text(todo.get("verificationNotes"))
    if method and state == "completed" and verdict != "verified":  # here it would not be done
        notes.append(f"Its verification ({method}) was {verdict or 'pending'}. {remark}".strip())
        method = remark = ""
    task = builder.add(
        text(todo.get("id")),
        todo.get("title"),
        state,
        notes,
        description=text(todo.get("description")),
        tags=tags(todo.get("tags")),
        created_at=todo.get("createdAt"),
        dependencies=[*map(text, listed(todo.get("dependencies")))],
        execution_config={
            name: config[name] for name in ("toolsRequired", "params", "retryOnFailure") if name in config
        },
        verification_method=method,
        verification_status="verified" if method and state == "completed" else None,
        verification_notes=remark,
        **place,
    )
    if state == "completed" and text(status.get("attempts")).isdecimal():
        task.execution_status.attempts = min(int(text(status["attempts"])), limits.ATTEMPTS)
    return task.id


def read(data: Any) -> Cargo | None:
    if not isinstance(data, dict) or not isinstance(data.get("todos"), list):
        return None
    builder, todos = Builder(Cargo("Aiya-todo")), objects(data["todos"], "todos")
    mains = {text(todo.get("groupId")): todo for todo in reversed(todos) if text(todo.get("executionOrder")) == "0"}
    main_ids: dict[str, str] = {}
    for todo in todos:
        group = text(todo.get("groupId"))
        if group and group not in main_ids:
            if group in mains:
                main_ids[group] = _add(builder, mains[group], group_id=group[: limits.NAME])
            else:
                main_ids[group] = builder.add_main(f"group {group}", group).id
        if not group or todo is not mains.get(group):
            _add(builder, todo, parent_id=main_ids.get(group))
    return builder.finish()
