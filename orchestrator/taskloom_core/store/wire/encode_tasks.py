"""Turns a task's options into the texts, settings and columns that the engine stores."""

from collections.abc import Callable, Iterable
from typing import Any

from taskloom_core.model import references
from taskloom_core.model.json_values import as_text as as_text
from taskloom_core.model.option_storage import Option, Place
from taskloom_core.model.options import CONFIG_OPTIONS, OPTIONS, CommonOptions
from taskloom_core.model.options import PRIORITY_NAMES as PRIORITY_NAMES
from taskloom_core.model.options import PRIORITY_NUMBERS as PRIORITY_NUMBERS
from taskloom_core.model.times import milliseconds as milliseconds
from taskloom_core.model.times import timestamp as timestamp

# Says which task a reference means: a stored one's number as text, or a distance from the task that refers to it.
TargetOf = Callable[[references.ResultOf], int | str]


class StoredFields:
    """What is to be stored for one task, by the names that the engine knows."""

    __slots__ = ("columns", "settings", "texts")

    def __init__(self) -> None:
        self.texts: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}
        self.columns: dict[str, Any] = {}


def _plain(options: Iterable[Option]) -> list[tuple[str, Any, tuple[Place, ...]]]:
    """As bare tuples, which Python unpacks faster. That is done for each task of a plan."""
    return [(option.name, option.default, option.places) for option in options if not option.is_custom]


_TASK, _CONFIG = _plain(OPTIONS), _plain(CONFIG_OPTIONS)


def fields_of(task: CommonOptions, target_of: TargetOf) -> StoredFields:
    fields, values = StoredFields(), task.__dict__
    for name, _, places in _TASK:
        if values.get(name) is not None:  # a main task lacks some options
            _write(fields, places, values[name])
    if (config := values.get("execution_config")) is None:
        return fields
    values = config.__dict__
    for name, default, places in _CONFIG:
        if values[name] is not default:
            _write(fields, places, values[name])
    if values["params"] is not None:
        fields.texts["params"], placed = references.encode(values["params"])
        if placed:
            sources = [[target_of(reference), reference.path, location] for location, reference in placed]
            fields.texts["sources"], fields.settings["sources"] = as_text(sources), True
    return fields


def _write(fields: StoredFields, places: Iterable[Place], value: Any) -> None:
    for place in places:
        if (stored := place.write(value)) is not None and stored is not False:
            getattr(fields, place.part)[place.name] = stored
