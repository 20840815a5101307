"""Values as other trackers, and people who edit their files, loosely write them."""

import json
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from taskloom_core import InvalidInputError
from taskloom_core.model import json_slips
from taskloom_core.model.inputs import moment


class Decimal(float):
    """A number that remembers its spelling, since the subtask 3.10 is not 3.1."""

    spelling: str

    def __new__(cls, spelling: str) -> "Decimal":
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The last of a repeated key counts, as it does for the tracker. The others are kept under another name."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            found[f"{name} (repeated, {len(found)})"] = found[name]
        found[name] = value
    return found


def decode(text: str, path: Path) -> Any:
    try:
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"{path} is not valid JSON: {json_slips.cause(error)}.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid JSON: {error}.") from None


def text(value: object) -> str:
    """An id or some words, whether written as a number or as text. Half of an emoji becomes a question mark."""
    if isinstance(value, Decimal):
        return value.spelling.removesuffix(".0")
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


def keyword(value: object) -> str:
    """A status or the like, however it was typed."""
    return unicodedata.normalize("NFKC", text(value)).lower().removesuffix(".")


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def objects(value: object, what: str) -> list[dict[str, Any]]:
    if not all(isinstance(item, dict) for item in listed(value)):
        raise InvalidInputError(f"Each of the {what} should be an object.")
    return listed(value)


def tags(value: object) -> list[str]:
    return list(dict.fromkeys(filter(None, map(text, listed(value)))))


def instant(value: object) -> datetime | None:
    try:
        found = datetime.fromisoformat(moment(value).isoformat())
    except ValueError:
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def part(item: dict[str, Any], name: str) -> dict[str, Any]:
    """An object inside another. It stays there, so that whatever a reader does not take from it is kept."""
    return item[name] if isinstance(item.get(name), dict) else {}


def as_lines(fields: dict[str, Any], path: str = "") -> Iterator[str]:
    """Every field that has a value, as the items of a Markdown list."""
    for name, value in fields.items():
        label = path + text(name)
        if isinstance(value, dict):
            yield from as_lines(value, f"{label}.")
        elif isinstance(value, list):
            if items := [shown.replace("\n", "\n    ") for shown in map(text, value) if shown]:
                yield f"- {label}:" + "".join(f"\n  - {item}" for item in items)
        elif shown := value.spelling if isinstance(value, Decimal) else text(value):
            yield f"- {label}: {shown}"
