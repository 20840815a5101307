"""Lists tasks by state, group, tag and words. See lua/reads/lists.lua."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import Filter, Priority, State
from taskloom_core.model.outputs import Page, Row
from taskloom_core.model.parsing import parse
from taskloom_core.model.text_folding import fold
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps
from taskloom_core.store.wire import decode_replies, encode_tasks

_SCANNED_A_CALL = 1_000
_CURSOR = re.compile(r"([a-z][0-9]+){2}")


class Digest(NamedTuple):
    """A few rows of each kind of unfinished task, and the newest memories, all from one moment."""

    counts: dict[State, int]
    rows: dict[str, list[Row]]
    memory_count: int
    memory_ids: list[str]


def cursor_after(main_id: str, task_id: str) -> str:
    """A task's place in every list, as lua/model/state_index.lua spells it."""
    return "".join(chr(ord("a") + len(part) - 2) + part[1:] for part in (main_id, task_id))


def check_cursor(cursor: str | None) -> None:
    """Any other text would sort before or after every task, and give a wrong page."""
    if cursor and not _CURSOR.fullmatch(cursor):
        raise InvalidInputError(f'"{cursor}" is not a cursor of this list. Leave it out for the first page.')


def page(
    store: Store,
    wanted: Filter,
    *,
    priority: Priority | None = None,
    among: Sequence[State] | None = None,
    **options: Any,
) -> Steps[Page]:
    """A full page, or the last one. Words are matched here, since Lua knows nothing of Unicode."""
    check_cursor(wanted.cursor)
    states = [
        state
        for state in among or get_args(State)
        if wanted.state in (None, state) and wanted.completed in (None, state == "completed")
    ]
    words = fold(wanted.query or "").split()
    args = {
        "states": states,
        "group": wanted.group_id,
        "tags": wanted.tags or None,
        "descriptions": bool(words),
    } | options
    sifting = args["places"] = bool(words or priority)
    rows: list[decode_replies.Raw] = []
    after = wanted.cursor
    while True:
        limit = _SCANNED_A_CALL if sifting and after != wanted.cursor else wanted.limit - len(rows)
        found = yield from store.read("list", args | {"after": after, "limit": limit})
        after = found.get("after")
        for row in found["rows"]:
            text = fold(f"{row['title']}\n{row.pop('description', '')}") if words else ""
            if all(word in text for word in words) and (
                not priority or row["priority"] == encode_tasks.PRIORITY_NUMBERS[priority]
            ):
                if len(rows) == wanted.limit:
                    return decode_replies.page({"rows": rows, "after": rows[-1]["place"]})
                rows.append(row)
        if len(rows) == wanted.limit or not after:
            return decode_replies.page({"rows": rows, "after": after})


def graph(store: Store, group_id: str) -> Steps[list[Row]]:
    rows, wanted = [], parse(Filter, {"groupId": group_id, "limit": limits.PAGE})
    while True:
        found = yield from page(store, wanted, cards=True, edges=True)
        rows += found.tasks
        if not found.next_cursor:
            return rows
        wanted.cursor = found.next_cursor


def failures(store: Store, limit: int) -> Steps[Page]:
    return page(store, parse(Filter, {"limit": limit}), cards=True, descending=True, lanes=["failed"])


def digest(store: Store, limit: int) -> Steps[Digest]:
    few = {"limit": limit, "cards": True}
    found = yield from store.read_together(
        counts=("counts", {}),
        memories=("memory_ids", few),
        in_progress=("list", few | {"lanes": ["running", "verifying"]}),
        ready=("ready", few),
        # The limit is on the tasks looked at, and not every pending one is blocked.
        blocked=("list", few | {"states": ["pending"], "blocked": True, "limit": 2 * limit}),
        failed=("list", few | {"lanes": ["failed"]}),
        overdue=("overdue", few),
    )
    counts, memories = found.pop("counts"), found.pop("memories")
    rows = {name: decode_replies.page(raw).tasks[:limit] for name, raw in found.items()}
    return Digest(counts, rows, memories["count"], memories["ids"])


def rows_of(store: Store, numbers: list[str]) -> Steps[list[decode_replies.Raw]]:
    """Those of the tasks that exist, as cards."""
    return decode_replies.rows((yield from store.read("cards", {"ids": numbers})))


def prunable(store: Store, rule: dict[str, Any]) -> Steps[list[str]]:
    """The numbers of the main tasks, and tasks in no group, that lua/ops/prune.lua would take by this rule."""
    numbers, after = list[str](), None
    while True:
        found = yield from store.read("prunable", rule | {"after": after})
        numbers += found["ids"]
        if not (after := found.get("after")):
            return numbers
