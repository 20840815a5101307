"""Tells whether a group that has no fingerprint, as one from a format 1 export has not, was made from a plan."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from taskloom_core.model import limits
from taskloom_core.model.errors import NotFoundError
from taskloom_core.planning.drafts import NO_PARENT, Batch
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import decode_replies

_A_CALL = 200
_PLANNED = ("title", "description", "tags", "priority", "due_date", "parent_id", "verification_method")


def _planned(raw: decode_replies.Raw) -> list[Any]:
    """What a plan says of a task. Keys are not stored, so they can't be compared."""
    task = decode_replies.task_fields(raw)
    config = {"max_attempts": limits.DEFAULT_ATTEMPTS} | (task["execution_config"] or {})
    return [config, set(task["dependencies"] or ()), *(task[name] for name in _PLANNED)]


def _as_stored(draft: Batch, first: int) -> Iterator[decode_replies.Raw]:
    """The draft's tasks as the engine would give them, had it stored them from that id on."""
    needs: dict[int, list[str]] = defaultdict(list)
    for number, need in zip(draft.edges[::2], draft.edges[1::2], strict=True):
        needs[number].append(str(first + need))
    earliest: dict[int, int] = defaultdict(int)
    for number, parent, _, priority, handler, title, params, *others in draft.rows:
        rest = others[0] if others else {}
        more = dict(rest.get("more", {}))
        earliest[number] = max(earliest[parent], more.get("not_before", 0))
        more |= {"not_before": earliest[number]} if earliest[number] else {}
        optional = {"handler": handler, "params": params, "parent_id": parent != NO_PARENT and str(first + parent)}
        yield {
            **rest.get("texts", {}),
            **{name: value for name, value in optional.items() if value},
            "id": str(first + number),
            "title": title,
            "priority": priority,
            "more": more,
            "state": "pending",
            "created_at": 0,
            "attempts": 0,
            "history": (),
            "dependencies": " ".join([*needs[number], *rest.get("outside", ())]),
        }


def _has_more(engine: Engine, last: int) -> bool:
    """Whether the group was made with a task after this one. What was added since is no part of its plan."""
    try:
        [task], [following] = (engine.read("get", {"ids": [str(number)]}) for number in (last, last + 1))
    except NotFoundError:
        return False
    return all(following.get(name) == task[name] for name in ("group_id", "created_at"))


def group_made_from(engine: Engine, name: str, draft: Batch) -> str | None:
    """The number of the main task of the group of that name, if it has no fingerprint and its tasks are the draft's."""
    if not (main := engine.read("unmarked_group", {"name": name}).get("id")):
        return None
    expected, start = list(_as_stored(draft, int(main))), 0
    while start < len(expected):
        try:
            found = engine.read("get", {"ids": [raw["id"] for raw in expected[start : start + _A_CALL]]})
        except NotFoundError:
            return None
        if [*map(_planned, found)] != [*map(_planned, expected[start : start + len(found)])]:
            return None
        start += len(found)
    return None if _has_more(engine, int(main) + draft.count - 1) else str(main)
