"""Turns the engine's replies into models."""

from typing import Any

from pydantic_core import from_json

from taskloom_core.model import references
from taskloom_core.model.option_storage import Option
from taskloom_core.model.options import CONFIG_OPTIONS, OPTIONS, PRIORITY_NAMES
from taskloom_core.model.outputs import Overview, Page, Progress, Row, Status, Task
from taskloom_core.store.wire.stored_names import SETTINGS_KEY

Raw = dict[str, Any]

_SUSPENDED = (
    "All workers are suspended, by `rq suspend`, so they start no task. "
    "To go on, run `rq resume --url URL` with this Redis's URL. `taskloom server url` prints the embedded server's."
)


def ids(numbers: Any) -> list[str]:
    return [f"t{number}" for number in numbers or ()]


def _json(raw: Raw, name: str) -> Any:
    return from_json(raw[name]) if name in raw else None


def _row_fields(raw: Raw) -> Raw:
    raw["id"] = "t" + raw["id"]
    if "priority" in raw:
        raw["priority"] = PRIORITY_NAMES[raw["priority"]]
        if "parent_id" in raw:
            raw["parent_id"] = "t" + raw["parent_id"]
    if "dependencies" in raw:
        raw["dependencies"] = ids(raw["dependencies"].split())
    return raw


def rows(raws: Any) -> list[Raw]:
    return [_row_fields(raw) for raw in raws or ()]


def page(raw: Raw) -> Page:
    return Page.model_validate({"tasks": rows(raw["rows"]), "next_cursor": raw.get("after")})


def _with_reason(raw: Raw) -> Raw:
    return raw | {"reason": _SUSPENDED} if raw.get("suspended") else raw


def progress(raw: Raw) -> Progress:
    return Progress.model_validate(_with_reason(raw))


def overview(raw: Raw) -> Overview:
    groups = [_with_reason(group) | {"main_task": _row_fields(group["main_task"])} for group in raw["groups"]]
    return Overview.model_validate({"counts": raw["counts"], "groups": groups, "next_cursor": raw.get("after")})


def _params(raw: Raw) -> Any:
    params = _json(raw, "params")
    if "sources" not in raw:
        return params
    placed = references.decode(params, _json(raw, "sources"), "t" + raw["id"])
    return references.replace(params, placed, lambda reference: reference)


def _shown(options: tuple[Option, ...], raw: Raw) -> Raw:
    """Each option's value, or None. Those with custom storage are left for the caller to fill."""
    shown: Raw = {}
    for option in options:
        place = option.places[0]
        stored = None if option.is_custom else (raw[SETTINGS_KEY] if place.part == "settings" else raw).get(place.name)
        shown[option.name] = None if stored is None else place.read(stored)
    return shown


def options_of(raw: Raw) -> Raw:
    """The options in a view of a task."""
    config = _shown(CONFIG_OPTIONS, raw) | {"params": _params(raw)}
    given = {name: value for name, value in config.items() if value is not None}
    return _shown(OPTIONS, raw) | {"execution_config": given or None}


def task_fields(raw: Raw) -> Raw:
    settings, state = raw[SETTINGS_KEY], raw["state"]
    return {
        "id": "t" + raw["id"],
        "title": raw["title"],
        "completed": state == "completed",
        "created_at": raw["created_at"],
        "execution_status": {
            "state": state,
            "attempts": raw["attempts"],
            "last_error": raw.get("error"),
            "claimed_by": raw.get("claimed_by"),
            "started_at": raw["started_at"] if "claimed_by" in raw else None,
            "held": raw.get("held"),
            "open_questions": settings.get("questions"),
            "lease_expires_at" if state == "running" else "scheduled_for": raw.get("due"),
            "progress": raw.get("progress"),
        },
        **options_of(raw),
        "group_id": raw.get("group_id"),
        "parent_id": "t" + raw["parent_id"] if "parent_id" in raw else None,
        "execution_order": raw["order"] if "group_id" in raw else None,
        "subtask_count": sum(settings["counts"].values()) if "counts" in settings else None,
        "dependencies": ids(raw["dependencies"].split()) or None,
        "blocked_by": ids(raw.get("blocked_by")) or None,
        "root_causes": rows(raw.get("root_causes")) or None,
        "result": _json(raw, "result"),
        "history": [from_json(entry) for entry in raw["history"]] or None,
        "notes": [from_json(entry) for entry in raw.get("notes", ())] or None,
        "verification_status": settings.get("verdict", "pending") if "method" in raw else None,
        "verification_notes": raw.get("verdict_notes"),
        "linked_memories": _json(raw, "links"),
        "completed_at": raw["changed_at"] if state == "completed" else None,
        "key": raw.get("key"),
        "verdict": _json(raw, "verdict_by"),
        "feedback": _json(raw, "feedback"),
        "options": _json(raw, "options"),
        "asked_by": "t" + settings["asked_by"] if "asked_by" in settings else None,
        "checks": "t" + settings["checks"] if "checks" in settings else None,
    }


def task(raw: Raw) -> Task:
    return Task.model_validate(task_fields(raw))


def effects(raw: Raw) -> Raw:
    unblocked, count = rows(raw["unblocked"]), raw.get("unblocked_count", 0)
    return {
        "unblocked": unblocked,
        "unblocked_count": count if count > len(unblocked) else None,
        "auto_completed": ids(raw.get("auto_completed")),
    }


def cancelled(raw: Raw) -> Raw:
    """What a cancel stopped, if that was more than the task itself."""
    if raw.get("cancelled", {}).get("count", 0) < 2:
        return {}
    stopped = affected(raw["cancelled"])
    is_cut = stopped["count"] > len(stopped["ids"])
    return {"cancelled": stopped["ids"], "cancelled_count": stopped["count"] if is_cut else None}


def others_changed(raw: Raw) -> Raw:
    """What a change skipped, retried or reset, where that was more than the task itself."""
    lists = {name: affected(raw[name])["ids"] for name in ("skipped", "retried", "redone") if name in raw}
    return {name: named for name, named in lists.items() if named != ["t" + raw.get("task", {}).get("id", "")]}


def affected(raw: Raw) -> Raw:
    return {"ids": ids(sorted(map(int, raw["ids"]))), "count": raw["count"]}


def _why(row: Row) -> str:
    label = f'{row.id} "{row.title}"'
    if row.state == "failed":
        return f"{label} failed ({row.error}). The task has the whole error. Mend the cause and retry it, or skip it."
    if row.state == "cancelled":
        return f"{label} was cancelled: retry it, or skip it."
    if row.state == "verifying":
        return f"{label} awaits a verdict."
    if row.container:
        return f"{label} has no open subtasks: add some, or complete it."
    if row.state == "running":
        return f"{label} waits for a person to answer its question. `taskloom inbox` shows it."
    if row.assignee:
        return f"{label} is ready for {'a person' if row.assignee == 'human' else row.assignee}."
    return f"{label} is ready for an agent or a person."


def missing_handler(name: str, checkout: str | None = None) -> str:
    if checkout:
        return (
            f'The workers that offer the handler "{name}" are in other checkouts or projects. '
            f"Its tasks wait until a worker runs in {checkout}, where they were submitted."
        )
    return f'No live worker offers the handler "{name}". Its tasks wait until one does.'


def status(raw: Raw) -> Status:
    found = Status.model_validate(
        {
            "group_id": raw.get("group_id"),
            "outcome": raw["outcome"],
            "counts": raw["counts"],
            "main_task": task_fields(raw["main_task"]) if "main_task" in raw else None,
            "waiting_for": rows(raw.get("waiting")) or None,
            "root_causes": rows(raw.get("stuck")) or None,
            "missing_handlers": list(dict.fromkeys(name for name, *_ in raw.get("unserved", ()))) or None,
            "tasks": rows(raw["rows"]),
            "next_cursor": raw.get("after"),
        }
    )
    reasons = list(dict.fromkeys(missing_handler(*unserved) for unserved in raw.get("unserved", ())))
    reasons += [_why(row) for row in found.root_causes or () if row.state == "failed" or found.outcome == "stalled"]
    if found.outcome == "waiting":
        reasons += [_why(row) for row in found.waiting_for or () if row.container or row.state != "pending"]
    reasons += raw.get("held", ())
    if raw.get("suspended"):
        reasons.append(_SUSPENDED)
    found.reason = " ".join(reasons) or None
    return found
