"""Tells whether a group was made from a plan, for groups from a format 1 export, which have no fingerprint."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from taskloom_core.model import limits
from taskloom_core.model.errors import NotFoundError
from taskloom_core.planning.drafts import Batch
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import decode_replies
from taskloom_core.store.wire.stored_names import SETTINGS_KEY
from taskloom_core.store.wire.task_rows import NO_PARENT

_A_CALL = 200


def _planned(raw: decode_replies.Raw) -> list[Any]:
    """What a plan says of a task. Keys are not stored, so they can't be compared."""
    options = decode_replies.options_of(raw)
    options["execution_config"] = {"max_attempts": limits.DEFAULT_ATTEMPTS} | (options["execution_config"] or {})
    return [raw["title"], raw.get("parent_id"), set(raw["dependencies"].split()), options]


def _as_stored(draft: Batch, first: int) -> Iterator[decode_replies.Raw]:
    """The draft's tasks as the engine would give them, had it stored them from that id on."""
    needs: dict[int, list[str]] = defaultdict(list)
    for number, need in zip(draft.edges[::2], draft.edges[1::2], strict=True):
        needs[number].append(str(first + need))
    earliest: dict[int, int] = defaultdict(int)
    for number, parent, _, priority, handler, title, params, *others in draft.rows:
        extras = others[0] if others else {}
        settings = dict(extras.get(SETTINGS_KEY, {}))
        earliest[number] = max(earliest[parent], settings.get("not_before", 0))
        settings |= {"not_before": earliest[number]} if earliest[number] else {}
        optional = {"handler": handler, "params": params, "parent_id": parent != NO_PARENT and str(first + parent)}
        yield {
            **extras.get("texts", {}),
            **{name: value for name, value in optional.items() if value},
            "id": str(first + number),
            "title": title,
            "priority": priority,
            SETTINGS_KEY: settings,
            "dependencies": " ".join([*needs[number], *extras.get("outside", ())]),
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
