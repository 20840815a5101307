"""Reads a stretch of a result's JSON without reading the rest. A container's can be gigabytes. Offsets count bytes."""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import decode_replies

_KEPT_INDEXES = 32


class _Bookmark(NamedTuple):
    """A place in the JSON from which the engine can carry on."""

    at: int = 0
    stack: Any = None


class _Index(NamedTuple):
    length: int
    bookmarks: list[_Bookmark]


class Excerpt(NamedTuple):
    text: str
    start: int
    length: int | None  # of the whole, if that is known


_indexes = OrderedDict[tuple[Engine, str, str], _Index]()
_indexes_lock = threading.Lock()


def _walk(
    engine: Engine, number: str, bookmark: _Bookmark, start: int, end: int | None
) -> Iterator[decode_replies.Raw]:
    """The engine's replies up to `end`. With no end, they only measure."""
    while True:
        yield (found := engine.read("result_text", {"id": number, "from": start, "to": end} | bookmark._asdict()))
        bookmark = _Bookmark(found["at"], found.get("stack"))
        if not bookmark.stack or (end is not None and bookmark.at >= end):
            return


def _index(engine: Engine, number: str, *, afresh: bool) -> _Index:
    """Measuring visits every subtask, so it is done for the first part of a result and kept for the others."""
    key = (engine, number, engine.read("result_version", {"id": number})["version"])
    if not afresh and (index := _indexes.get(key)):
        return index
    *steps, last = _walk(engine, number, _Bookmark(), 0, None)
    index = _Index(last["at"], [_Bookmark(), *(_Bookmark(step["at"], step["stack"]) for step in steps)])
    with _indexes_lock:
        _indexes[key] = index
        if len(_indexes) > _KEPT_INDEXES:
            _indexes.popitem(last=False)
    return index


def beginning(engine: Engine, number: str, most: int) -> Excerpt:
    """About the first `most` bytes."""
    steps = list(_walk(engine, number, _Bookmark(), 0, most))
    return Excerpt("".join(step["text"] for step in steps), 0, None if "stack" in steps[-1] else steps[-1]["at"])


def part(engine: Engine, number: str, offset: int, most: int) -> Excerpt:
    """About `most` bytes from `offset`, in whole characters, with the length of the whole."""
    length, bookmarks = _index(engine, number, afresh=offset == 0)
    if offset >= length:
        return Excerpt("", length, length)
    nearest = bookmarks[bisect_right(bookmarks, offset, key=lambda bookmark: bookmark.at) - 1]
    steps = list(_walk(engine, number, nearest, offset, offset + most))
    start = next((step["start"] for step in steps if "start" in step), length)
    return Excerpt("".join(step["text"] for step in steps), start, length)
