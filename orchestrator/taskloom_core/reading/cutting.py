"""Cuts a long value for a reader with little room, and says how to read what was left out."""

import re
from typing import Any

from pydantic_core import from_json, to_json

LEAST = 200  # bytes, to which any value may be cut
_MARKER = re.compile(r"\[cut from [\w ,]+ bytes; [^\]]+\]$")


def size(value: object) -> int:
    return len(to_json(value))


def from_beginning(json: str, length: int | None, way: str) -> Any:
    """What `cut` would leave of a value, given only the beginning of its JSON."""
    amount = f"{length:,}" if length else f"over {len(json.encode()):,}"
    marker = f"[cut from {amount} bytes; {way}]"
    if json.startswith("["):
        return [*from_json(json, allow_partial="trailing-strings")[:-1], marker]  # the last item may not be whole
    text = from_json(json, allow_partial="trailing-strings") if json.startswith('"') else json
    return f"{text}... {marker}"


def marker_of(value: Any) -> str | None:
    """The note at the end of a value that has been cut."""
    last = value[-1] if isinstance(value, list) and value else value
    found = _MARKER.search(last[-LEAST:]) if isinstance(last, str) else None
    return found[0] if found else None


def cut(value: Any, most: int, way: str) -> Any:
    """The value, or if its JSON is over `most` bytes, its beginning and the `way` to read the rest."""
    data = to_json(value)
    if len(data) <= most:
        return value
    earlier = marker_of(value)  # which knows better how long the whole is
    marker = earlier if earlier and earlier.endswith(f"; {way}]") else f"[cut from {len(data):,} bytes; {way}]"
    if not isinstance(value, list):
        start = value.encode() if isinstance(value, str) else data
        return f"{start[: most // 2].decode(errors='ignore')}... {marker}"
    kept, taken = [], size([marker])
    for item in value:
        if (taken := taken + size(item) + 1) > most:
            break
        kept.append(item)
    return [*kept, marker]


def read_with(task_id: str, field: str) -> str:
    return f"read it with getTodo id={task_id} field={field}"
