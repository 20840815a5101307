"""Keeps every reply within what a model can take in, and says how to read what was left out."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import to_json

from taskloom_core import InvalidInputError
from taskloom_core.model.inputs import Paging
from taskloom_core.reading import cutting
from taskloom_core.reading.cutting import LEAST, read_with
from taskloom_core.reading.cutting import size as size
from taskloom_core.reading.result_excerpts import Excerpt

Reply = dict[str, Any]
T = TypeVar("T")

MOST_BYTES = 36_000  # under what the common clients pass to a model whole
PART_BYTES = 24_000  # for the main part of a reply, which leaves room for what goes with it


def paged(limit: int, read: Callable[[int], Reply], most: int = MOST_BYTES) -> Reply:
    """A page of up to `limit` rows. Fewer if they are long, so that its cursor stays right."""
    while size(reply := read(limit)) > most and limit > 1:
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

    return paged(paging.limit, page, PART_BYTES)


def _end_of_piece(text: str, start: int, most: int) -> int:
    """Where the text from `start` has to stop, to take at most `most` bytes as JSON."""
    length = min(most, len(text))
    while (taken := size(text[start : start + length])) > most and length > 1:
        length = max(1, length * most // taken)
    return start + length


class _Portion(str):
    """A piece of a long text, which can be made shorter and still end with the right cursor."""

    within: Callable[[int], str]


def portion(text: str, start: int, way: str, most: int = PART_BYTES) -> str:
    """Up to `most` bytes from `start`, and the `way` to read on, which gets the cursor added."""
    end = _end_of_piece(text, start, most)
    piece = _Portion(text[start:end] + (f"... [cut; read on with {way} cursor={end}]" if end < len(text) else ""))
    piece.within = lambda fewer: portion(text, start, way, min(fewer, most))
    return piece


def fit_text(text: str) -> str:
    return str(cut(text, MOST_BYTES, "list the todos with the tool"))


def part(value: Any, offset: int) -> Reply:
    """A piece of a long field: of its text, or of its JSON if it is not text."""
    text = value if isinstance(value, str) else to_json(value).decode()
    end = _end_of_piece(text, offset, PART_BYTES)
    reply = {"text": text[offset:end], "isJson": not isinstance(value, str), "length": len(text)}
    return reply | ({"nextOffset": end} if end < len(text) else {})


def part_of_json(excerpt: Excerpt) -> Reply:
    """`part` for JSON that is too long to read whole. Its offsets count bytes."""
    text = excerpt.text[: _end_of_piece(excerpt.text, 0, PART_BYTES)]
    end = excerpt.start + len(text.encode())
    reply = {"text": text, "isJson": True, "length": excerpt.length}
    return reply | ({"nextOffset": end} if text and end != excerpt.length else {})


def cut(value: Any, most: int, way: str) -> Any:
    return value.within(most) if isinstance(value, _Portion) else cutting.cut(value, most, way)


def _shrink_task(task: Reply, most: int) -> Reply:
    if most <= LEAST:  # a claim's token can't be had any other way, so it always stays
        return {name: task[name] for name in ("id", "claimToken") if name in task} | {"cut": "read it with getTodo"}
    shrunk = {}
    for name, value in task.items():
        if name == "dependencyResults":
            value = {source: cut(result, most, read_with(source, "result")) for source, result in value.items()}
            shrunk[name] = cut(value, 3 * most, "read each dependency with getTodo")
        elif name == "memories":
            shrunk[name] = _shrink(value, most, "read it with memory_tool")
        elif name in ("executionStatus", "executionConfig"):
            shrunk[name] = {key: cut(item, most, read_with(task["id"], name)) for key, item in value.items()}
        else:
            shrunk[name] = cut(value, most, read_with(task["id"], "history" if name == "earlierErrors" else name))
    return shrunk


def _shrink(value: Any, most: int, way: str) -> Any:
    if isinstance(value, dict):
        if "executionStatus" in value:
            return _shrink_task(value, most)
        return {name: _shrink(item, most, way) for name, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_shrink(item, most, way) for item in value]
    return cut(value, most, way)


def fit(reply: Reply, room: int = MOST_BYTES) -> tuple[Reply, str]:
    """The reply and its text, with its longest values cut if it is too long. Stored values are never cut."""
    fitted, most, way = reply, 2 * PART_BYTES, "ask for less at a time for the rest"
    while len(data := to_json(fitted)) > room:
        if most > LEAST:
            most = max(most // 2, LEAST)
            fitted = _shrink(reply, most, way)
        else:  # there are simply too many items
            length, name = max((size(value), name) for name, value in fitted.items())
            fitted[name] = cut(fitted[name], max(length - (len(data) - room), length // 8), way)
    return fitted, data.decode()
