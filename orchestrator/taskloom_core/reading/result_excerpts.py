"""Reads a stretch of a result's JSON without reading the rest. A container's can be gigabytes. Offsets count bytes."""

import threading
from bisect import bisect_right
from collections import OrderedDict
from typing import Any, NamedTuple

from pydantic_core import from_json

from taskloom_core.reading import cutting
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps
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


_indexes = OrderedDict[tuple[Store, str, str], _Index]()
_indexes_lock = threading.Lock()


def _walk(
    store: Store, number: str, bookmark: _Bookmark, start: int, end: int | None
) -> Steps[list[decode_replies.Raw]]:
    """The engine's replies up to `end`. With no end, they only measure."""
    pieces = []
    while True:
        found = yield from store.read("result_text", {"id": number, "from": start, "to": end} | bookmark._asdict())
        pieces.append(found)
        bookmark = _Bookmark(found["at"], found.get("stack"))
        if not bookmark.stack or (end is not None and bookmark.at >= end):
            return pieces


def _index(store: Store, number: str, *, afresh: bool) -> Steps[_Index]:
    """Measuring visits every subtask, so it is done for the first part of a result and kept for the others."""
    key = (store, number, (yield from store.read("result_version", {"id": number}))["version"])
    if not afresh and (index := _indexes.get(key)):
        return index
    *pieces, last = yield from _walk(store, number, _Bookmark(), 0, None)
    index = _Index(last["at"], [_Bookmark(), *(_Bookmark(piece["at"], piece["stack"]) for piece in pieces)])
    with _indexes_lock:
        _indexes[key] = index
        if len(_indexes) > _KEPT_INDEXES:
            _indexes.popitem(last=False)
    return index


def beginning(store: Store, number: str, most: int) -> Steps[Excerpt]:
    """About the first `most` bytes."""
    pieces = yield from _walk(store, number, _Bookmark(), 0, most)
    return Excerpt("".join(piece["text"] for piece in pieces), 0, None if "stack" in pieces[-1] else pieces[-1]["at"])


def part(store: Store, number: str, offset: int, most: int) -> Steps[Excerpt]:
    """About `most` bytes from `offset`, in whole characters, with the length of the whole."""
    length, bookmarks = yield from _index(store, number, afresh=offset == 0)
    if offset >= length:
        return Excerpt("", length, length)
    nearest = bookmarks[bisect_right(bookmarks, offset, key=lambda bookmark: bookmark.at) - 1]
    pieces = yield from _walk(store, number, nearest, offset, offset + most)
    start = next((piece["start"] for piece in pieces if "start" in piece), length)
    return Excerpt("".join(piece["text"] for piece in pieces), start, length)


def within(store: Store, number: str, most: int) -> Steps[Any]:
    """A result, or about its first `most` bytes and the way to read the rest."""
    text, _, length = yield from beginning(store, number, most)
    if length == len(text.encode()):
        return from_json(text)
    return cutting.from_beginning(text, length, cutting.read_with(f"t{number}", "result"))
