"""Moves private lists and focus stacks out of the engine's keys, to those that todos/private_store.py describes.

Format 1 gave each space its own `meta`, and an older process checks the format only there. So that one key stays, to
refuse it. Such a process can still begin a space that did not exist, whose items are then added to the user's others.
The set `spaces` names those that are still to be moved, and no private space is read or written while it exists.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import from_json, to_json

from taskloom_core.store.migrations import suspended_operations
from taskloom_core.store.migrations.raw_workspace import PAGE, RawWorkspace, pages

_ITEMS_A_CALL = 50  # each may have a long body
_STATUSES = {"running": "in_progress", "completed": "completed", "cancelled": "cancelled"}
_PRIORITIES = {1: "high", 2: "medium", 3: "low"}
_STATE, _PRIORITY, _CREATED, _CHANGED_AFTER = 0, 5, 10, 11  # in a record


def are_waiting(workspace: RawWorkspace) -> bool:
    return bool(workspace.redis.exists(workspace.prefix + "spaces"))


def count_items(workspace: RawWorkspace) -> int:
    """In the spaces that are still to be moved."""
    return sum(workspace.redis.hlen(workspace.space_prefix(space) + "tasks") for space in _waiting(workspace))


def move(workspace: RawWorkspace) -> None:
    if not (spaces := _waiting(workspace)):
        return
    for space in spaces:
        _close(workspace, space)
    for space in spaces:
        _copy_items(workspace, space)
    _remove_old_keys(workspace, spaces)
    for page in pages(spaces):
        workspace.write(
            ("SADD", workspace.prefix + "private:spaces", *page), ("SREM", workspace.prefix + "spaces", *page)
        )


def _waiting(workspace: RawWorkspace) -> list[str]:
    return sorted({name.decode() for name in workspace.redis.sscan_iter(workspace.prefix + "spaces", count=PAGE)})


def _close(workspace: RawWorkspace, space: str) -> None:
    """Shut older processes out of it, and set numbers aside for its items: their own, plus `offset`."""
    old_prefix, header = workspace.space_prefix(space), f"{workspace.prefix}private:{space}:header"
    meta = old_prefix + "meta"
    suspended_operations.finish(workspace, space)
    stored, version, last_id, focus = workspace.redis.hmget(meta, "format", "version", "last_id", "focus")
    if stored == b"2":
        return
    offset = int(workspace.redis.hget(header, "last_number") or 0)
    keeps_focus = focus and not offset and workspace.redis.hexists(old_prefix + "tasks", focus)
    workspace.expecting(meta, format=stored, version=version, operation=None).write(
        ("HSET", meta, "format", 2, "offset", offset),
        ("HSET", header, "version", f"moved-{offset}-{int(version or 0)}", "last_number", offset + int(last_id or 0)),
        *([("HSET", header, "focus", focus)] if keeps_focus else []),
    )


def _copy_items(workspace: RawWorkspace, space: str) -> None:
    old_prefix, items = workspace.space_prefix(space), f"{workspace.prefix}private:{space}:items"
    meta = old_prefix + "meta"
    if (stored_offset := workspace.redis.hget(meta, "offset")) is None:
        return
    workspace, offset = workspace.expecting(meta, offset=stored_offset), int(stored_offset)
    records = {int(number): text for number, text in workspace.redis.hscan_iter(old_prefix + "tasks", count=PAGE)}
    for numbers in pages(records, _ITEMS_A_CALL):
        texts = [
            workspace.redis.hmget(old_prefix + name, numbers) for name in ("title", "description", "tags", "outline")
        ]
        moved = []
        for number, *own_texts in zip(numbers, *texts, strict=True):
            item = _item(from_json(records[number]), *own_texts)
            parent = item.get("parent")  # a dropped operation may have left it without one
            item |= {"number": number + offset, "rank": item.get("rank", 0) + offset}
            item["parent"] = parent + offset if parent in records else None
            moved.append(("HSET", items, item["number"], to_json(item)))
        workspace.write(*moved)
    workspace.write(("DEL", meta), ("HSET", meta, "format", 2))


def _item(record: list[Any], *texts: bytes | None) -> dict[str, Any]:
    title, body, tags, outline = (text.decode() if text else None for text in texts)
    created = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=record[_CREATED])
    changed = created + timedelta(milliseconds=record[_CHANGED_AFTER])
    return {
        "title": title,
        "status": _STATUSES.get(record[_STATE], "pending"),
        "body": body,
        "priority": _PRIORITIES[record[_PRIORITY]],
        "tags": from_json(tags or "[]"),
        "created_at": created,
        "completed_at": changed if record[_STATE] == "completed" else None,
        **from_json(outline or "{}"),
    }


def _remove_old_keys(workspace: RawWorkspace, spaces: list[str]) -> None:
    prefixes = tuple(workspace.space_prefix(space).encode() for space in spaces)
    kept = {prefix + b"meta" for prefix in prefixes}
    found = workspace.redis.scan_iter(f"taskloom:{workspace.name}@*", PAGE)
    for keys in pages(key for key in found if key.startswith(prefixes) and key not in kept):
        workspace.write(("UNLINK", *keys))
