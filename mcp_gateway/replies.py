"""Keeps every reply within what a model can take in, and says how to read what was left out."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import to_json

from mcp_gateway.toolset import Reply
from orchestrator import InvalidInputError
from orchestrator.inputs import Paging

T = TypeVar("T")

MOST_BYTES = 60_000
_PORTION = 6_000
_LEAST = 200
PART = 9_000  # characters of one field in a reply; each takes up to six bytes


def paged(limit: int, read: Callable[[int], Reply]) -> Reply:
    """A page of up to `limit` rows. Fewer if they are long, so that its cursor stays right."""
    while len(to_json(reply := read(limit))) > MOST_BYTES and limit > 1:
        limit = max(1, limit // 2)
    return reply


def offset(cursor: str | None) -> int:
    if cursor and not (cursor.isdecimal() and len(cursor) < 10):
        raise InvalidInputError("That cursor is from another kind of list.")
    return int(cursor or 0)


def sliced(name: str, items: list[T], paging: Paging, view: Callable[[T], object]) -> Reply:
    """A page of a list that was read whole."""
    start = offset(paging.cursor)

    def page(rows: int) -> Reply:
        more = {"nextCursor": str(start + rows)} if start + rows < len(items) else {}
        return {name: [*map(view, items[start : start + rows])], **more}

    return paged(paging.limit, page)


def portion(text: str, start: int, way: str) -> str:
    """As much from `start` as fits in a reply, and the `way` to read on, which gets the cursor added."""
    if len(to_json(text[start:])) < 40_000:
        return text[start:]
    end = start + _PORTION
    return f"{text[start:end]}... [cut; read on with {way} cursor={end}]"


def fit_text(text: str) -> str:
    return str(_cut(text, MOST_BYTES, "list the todos with the tool"))


def part(value: Any, offset: int) -> Reply:
    """A piece of a long field: of its text, or of its JSON if it is not text."""
    text = value if isinstance(value, str) else to_json(value).decode()
    reply = {"text": text[offset : offset + PART], "isJson": not isinstance(value, str), "length": len(text)}
    return reply | ({"nextOffset": offset + PART} if offset + PART < len(text) else {})


def _cut(value: Any, most: int, way: str) -> Any:
    data = to_json(value)
    if len(data) <= most:
        return value
    marker = f"[cut from {len(data):,} bytes; {way}]"
    if not isinstance(value, list):
        start = value.encode() if isinstance(value, str) else data
        return f"{start[: most // 2].decode(errors='ignore')}... {marker}"
    kept, size = [], 0
    for item in value:
        if (size := size + len(to_json(item))) > most // 2:
            break
        kept.append(item)
    return [*kept, marker]


def _read_with(task_id: str, field: str) -> str:
    return f"read it with getTodo id={task_id} field={field}"


def _shrink_task(task: Reply, most: int) -> Reply:
    if most <= _LEAST:  # a claim's token can't be had any other way, so it always stays
        return {name: task[name] for name in ("id", "claimToken") if name in task} | {"cut": "read it with getTodo"}
    shrunk = {}
    for name, value in task.items():
        if name == "dependencyResults":
            value = {source: _cut(result, most, _read_with(source, "result")) for source, result in value.items()}
            shrunk[name] = _cut(value, 3 * most, "read each dependency with getTodo")
        elif name == "memories":
            shrunk[name] = _shrink(value, most, "read it with memory_tool")
        elif name in ("executionStatus", "executionConfig"):
            shrunk[name] = {key: _cut(item, most, _read_with(task["id"], name)) for key, item in value.items()}
        else:
            shrunk[name] = _cut(value, most, _read_with(task["id"], "history" if name == "earlierErrors" else name))
    return shrunk


def _shrink(value: Any, most: int, way: str) -> Any:
    if isinstance(value, dict):
        if "executionStatus" in value:
            return _shrink_task(value, most)
        return {name: _shrink(item, most, way) for name, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_shrink(item, most, way) for item in value]
    return _cut(value, most, way)


def fit(reply: Reply) -> tuple[Reply, str]:
    """The reply and its text, with its longest values cut if it is too long. Stored values are never cut."""
    fitted, most, way = reply, 40_000, "ask for less at a time for the rest"
    while len(data := to_json(fitted)) > MOST_BYTES:
        fitted = _shrink(reply, max(most, _LEAST), way)
        if most < _LEAST // 2:  # there are simply too many items
            fitted = {name: _cut(value, MOST_BYTES // len(fitted), way) for name, value in fitted.items()}
        most //= 2
    return fitted, data.decode()
