"""The rows in which plans and imports send new tasks to lua/ops/add.lua, and the chunks that carry them.

A row is `[number, parent, waits, priority, handler, title, params]`, and then a dict of extras if it has any.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from taskloom_core.store.wire.encode_tasks import PRIORITY_NUMBERS, StoredFields
from taskloom_core.store.wire.stored_names import SETTINGS_KEY

Row = list[Any]

NUMBER, PARENT, WAITS, PRIORITY, HANDLER, TITLE, PARAMS, EXTRAS = range(8)
NO_PARENT = -1
DEFAULT_PRIORITY = PRIORITY_NUMBERS["medium"]
# Redis stores a chunk in one step, so a chunk's weight bounds how long others wait. A plain row weighs 1.
_CHUNK_WEIGHT = 250
_BYTES_A_WEIGHT = 2_000
_CHUNK_EDGES = 1_000


def build(
    number: int, parent: int, waits: int, title: str, fields: StoredFields, priority: int = DEFAULT_PRIORITY
) -> Row:
    """`priority` is for a task that has none of its own. The row takes over `fields`, which is not to be used again."""
    columns, texts, settings = fields.columns, fields.texts, fields.settings
    row = [number, parent, waits, priority, "", title, texts.pop("params", "") if texts else ""]
    if columns:
        row[PRIORITY], row[HANDLER] = columns.get("priority", priority), columns.get("handler", "")
    if texts or settings:
        row.append({name: part for name, part in (("texts", texts), (SETTINGS_KEY, settings)) if part})
    return row


def extras(row: Row) -> dict[str, Any]:
    """The row's extras, to be added to."""
    if len(row) == EXTRAS:
        row.append({})
    found: dict[str, Any] = row[EXTRAS]
    return found


def add_past(row: Row, past: dict[str, Any], others: dict[str, Any]) -> None:
    """Make it the row of an imported task, which always has texts and settings, even if they are empty."""
    row[EXTRAS:] = [{"past": past, **others, "texts": {}, SETTINGS_KEY: {}, **extras(row)}]


def _weight_of_extras(found: dict[str, Any]) -> float:
    texts = found.get("texts", {})
    weight: float = 1 + len(found.get("outside", ())) + texts.get("tags", "").count(",") / 4
    weight += sum(map(len, texts.values())) / _BYTES_A_WEIGHT
    if past := found.get("past"):
        weight += sum(0.3 + len(entry) / _BYTES_A_WEIGHT for entry in (*past["history"], *past["notes"]))
        weight += sum(1 + len(signal["payload"]) / _BYTES_A_WEIGHT for signal in past.get("signals", ()))
    return weight


def in_chunks(rows: Iterable[Row], edges: list[int]) -> Iterator[dict[str, Any]]:
    """Rows first and then edges. A small plan is one chunk."""
    chunk: dict[str, Any] = {"rows": []}
    weight = 0.0
    for row in rows:
        if weight >= _CHUNK_WEIGHT:
            yield chunk
            chunk, weight = {"rows": []}, 0.0
        chunk["rows"].append(row)
        weight += 1 + (len(row[TITLE]) + len(row[PARAMS])) / _BYTES_A_WEIGHT
        if len(row) > EXTRAS:
            weight += _weight_of_extras(row[EXTRAS])
            if outside := row[EXTRAS].get("outside"):
                chunk.setdefault("outside", []).extend(outside)
    if weight + len(edges) / 4 <= _CHUNK_WEIGHT:
        yield chunk | {"edges": edges}
        return
    yield chunk
    for start in range(0, len(edges), 2 * _CHUNK_EDGES):
        yield {"edges": edges[start : start + 2 * _CHUNK_EDGES]}
