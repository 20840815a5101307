"""A workspace's keys as a migration reads and writes them: a page at a time, and only while nobody has got ahead."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")
Value = str | bytes | int
Command = tuple[Value, ...]

PAGE = 500  # keys or fields in one call, which then takes Redis a few milliseconds


class OvertakenError(Exception):
    """Another process changed what a write expected, so nothing was written. Look at the workspace again."""


def pages(values: Iterable[T], size: int = PAGE) -> Iterator[list[T]]:
    remaining = iter(values)
    while page := list(islice(remaining, size)):
        yield page


@cache
def _script() -> str:
    return "#!lua flags=allow-oom\n" + Path(__file__).with_name("guarded_write.lua").read_text("utf-8")


@dataclass(frozen=True)
class RawWorkspace:
    redis: Any
    name: str
    expected: tuple[tuple[str, str, Value], ...] = ()

    @property
    def prefix(self) -> str:
        return f"taskloom:{self.name}:"

    @property
    def meta(self) -> str:
        return self.prefix + "meta"

    @property
    def rq_prefix(self) -> str:
        return str(self.redis.hget(self.meta, "rq_prefix").decode())

    def space_prefix(self, space: str) -> str:
        """Where format 1 kept a private space. With no name, it is the workspace's own prefix."""
        return f"taskloom:{self.name}{space}:"

    def expecting(self, key: str, **fields: Value | None) -> Self:
        """The same workspace, whose writes also need these fields of a hash to have these values. None is absent."""
        added = ((key, field, "" if value is None else value) for field, value in fields.items())
        return replace(self, expected=(*self.expected, *added))

    def write(self, *commands: Command) -> None:
        """Run all of the commands or none, even on a full Redis."""
        guards = chain.from_iterable(self.expected)
        counted = chain.from_iterable((len(command), *command) for command in commands)
        if commands and not self.redis.eval(_script(), 0, len(self.expected), *guards, *counted):
            raise OvertakenError
