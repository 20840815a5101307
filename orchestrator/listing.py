"""Lists tasks by state, group, tag and words."""

from typing import Any, get_args

from orchestrator import fields, views
from orchestrator.engine import Engine
from orchestrator.inputs import Filter, Priority, State
from orchestrator.models import Page

_SCANNED_A_CALL = 1_000


def cursor_after(main_id: str, task_id: str) -> str:
    """A task's place in every list, as lua/lanes.lua spells it."""
    return "".join(chr(ord("a") + len(part) - 2) + part[1:] for part in (main_id, task_id))


def page(engine: Engine, wanted: Filter, priority: Priority | None = None, **options: Any) -> Page:
    """A full page, or the last one. Words are matched here, since Lua knows nothing of Unicode."""
    states = [
        state
        for state in get_args(State)
        if wanted.state in (None, state) and wanted.completed in (None, state == "completed")
    ]
    words = (wanted.query or "").casefold().split()
    args = {
        "states": states,
        "group": wanted.group_id,
        "tags": wanted.tags or None,
        "descriptions": bool(words),
    } | options
    sifting = args["places"] = bool(words or priority)
    rows: list[views.Raw] = []
    after = wanted.cursor
    while True:
        limit = _SCANNED_A_CALL if sifting and after != wanted.cursor else wanted.limit - len(rows)
        found = engine.read("list", args | {"after": after, "limit": limit})
        after = found.get("after")
        for row in found["rows"]:
            text = f"{row['title']}\n{row.pop('description', '')}".casefold() if words else ""
            if all(word in text for word in words) and (
                not priority or row["priority"] == fields.PRIORITY_NUMBERS[priority]
            ):
                if len(rows) == wanted.limit:
                    return views.page({"rows": rows, "after": rows[-1]["place"]})
                rows.append(row)
        if len(rows) == wanted.limit or not after:
            return views.page({"rows": rows, "after": after})
