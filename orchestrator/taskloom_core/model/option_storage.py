"""The annotations with which a field in options.py says how it is stored, cleared and shown."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel


def _unchanged(value: Any) -> Any:
    return value


class Place:
    """One place in which an option is stored.

    `write` turns the option's value into what is stored there, or into None or False if that is nothing. `read` turns
    it back. An option is shown from the first of its places, so only that one needs a `read`.
    """

    part: ClassVar[Literal["texts", "settings", "columns"]]
    blank: Any = False  # what an edit sends to empty the place

    def __init__(
        self, name: str, write: Callable[[Any], Any] = _unchanged, read: Callable[[Any], Any] = _unchanged
    ) -> None:
        self.name, self.write, self.read = name, write, read


class Text(Place):
    """A string that the engine keeps beside the task and hands back unread."""

    part = "texts"


class RareText(Text):
    """A text that is read only for a task with a certain setting, so that other tasks' reads don't pay for it."""

    def __init__(self, name: str, setting: str, **conversions: Callable[[Any], Any]) -> None:
        super().__init__(name, **conversions)
        self.setting = setting


class Setting(Place):
    """A small value in the task's record, which the engine acts on."""

    part = "settings"


class Column(Place):
    """A fixed field of every task's record. A new option is a `Text` or a `Setting`, which cost nothing if unused."""

    part = "columns"
    blank = ""


class Custom(tuple[Place, ...]):
    """The places of an option that store/wire writes and reads with code of its own."""


class AlsoClears(tuple[Place, ...]):
    """Places that mean nothing without the option, and so are emptied when it is cleared."""


class Option(NamedTuple):
    name: str
    published_name: str
    default: Any
    places: tuple[Place, ...]
    is_custom: bool
    also_clears: tuple[Place, ...]


def declared_in(model: type[BaseModel]) -> tuple[Option, ...]:
    options = []
    for name, field in model.model_fields.items():
        plain = [mark for mark in field.metadata if isinstance(mark, Place)]
        custom = [place for mark in field.metadata if isinstance(mark, Custom) for place in mark]
        others = [place for mark in field.metadata if isinstance(mark, AlsoClears) for place in mark]
        if not (plain or custom):
            raise TypeError(f"{model.__name__}.{name} does not say how it is stored. Annotate it with Text or Setting.")
        options.append(Option(name, field.alias or name, field.default, (*plain, *custom), bool(custom), (*others,)))
    return tuple(options)


def places_of(options: Iterable[Option]) -> list[Place]:
    return [place for option in options for place in (*option.places, *option.also_clears)]
