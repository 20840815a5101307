"""`{fromTask, path}` in params: finding these references, and replacing them with results."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from orchestrator.errors import InvalidInputError

Location = tuple[str | int, ...]


def _is_reference(value: object) -> bool:
    return isinstance(value, dict) and "fromTask" in value


def find(value: Any, location: Location = ()) -> Iterator[tuple[Location, str]]:
    """Each reference's place within `value`, and the key, index or id that it names."""
    if _is_reference(value):
        source, path = value["fromTask"], value.get("path")
        if value.keys() - {"fromTask", "path"} or type(source) not in (str, int) or type(path or "") not in (str, int):
            where = ".".join(map(str, ("params", *location)))
            raise InvalidInputError(f'{where} should be {{"fromTask": key, index or id, "path": "a.0.b"}} and no more.')
        yield location, str(source)
    elif isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find(item, (*location, name))


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {', '.join(list(value)[:20])}" if value else "an empty object"
    return f"a list of {len(value)}" if isinstance(value, list) else repr(value)[:80]


def _follow(value: Any, path: str, source: str) -> Any:
    for part in path.split(".") if path else ():
        if isinstance(value, str):  # agents and tools often give JSON as text
            with suppress(ValueError):
                value = from_json(value)
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            raise InvalidInputError(
                f'The path "{path}" is not in the result of {source}: there is no "{part}" in {_describe(value)}.'
            )
    return value


def fill(value: Any, result_of: Callable[[str], Any]) -> Any:
    """A copy of `value` with each reference replaced. Results are never searched for more references."""
    if _is_reference(value):
        source, path = str(value["fromTask"]), value.get("path")
        return _follow(result_of(source), "" if path is None else str(path), source)
    if isinstance(value, dict):
        return {name: fill(item, result_of) for name, item in value.items()}
    return [fill(item, result_of) for item in value] if isinstance(value, list) else value
