"""How private spaces are kept in Redis. Under the workspace's prefix:

private:spaces        the set of their names
private:NAME:items    a hash of each item's JSON, by its number
private:NAME:header   a hash of version, last_number, focus and foci
private:request:ID    marks a change as stored, for a caller that lost the reply

Every change gives its space a new random version, so two reads with the same version saw the same space.
"""

import secrets
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json, to_json
from rq.defaults import RQ_KEY_PREFIX

from taskloom_core.store import migrations
from taskloom_core.store.engine import Engine
from taskloom_core.store.migrations import private_spaces as unmoved_spaces
from taskloom_core.store.migrations.raw_workspace import RawWorkspace

T = TypeVar("T")

_ITEMS_A_PAGE = 200


class Header(NamedTuple):
    last_number: int
    focus: int | None
    foci: dict[str, int | None]


class Stored(NamedTuple):
    version: str
    header: Header
    items: list[bytes]


def _key(engine: Engine, space: str, part: str) -> str:
    return f"{engine.prefix}private:{space}:{part}"


def _names(engine: Engine) -> list[str]:
    names: Any = engine.redis.smembers(engine.prefix + "private:spaces")
    return sorted(name.decode() for name in names)


def _bring_up_to_date(engine: Engine) -> None:
    engine.read("latest_event", {})  # the engine refuses a newer format, and migrates an older one
    migrations.run(engine)  # it does not notice private spaces that are all that is left of an older one


def _in_current_format(engine: Engine, read: Callable[[], T]) -> T:
    def is_current() -> bool:
        # Not a transaction, which a full Redis refuses.
        with engine.redis.pipeline(transaction=False) as reads:
            reads.hmget(engine.prefix + "meta", ["format", "migrating"])
            reads.exists(engine.prefix + "spaces")
            (stored, migrating), has_unmoved_spaces = reads.execute()
        return int(stored or migrations.FORMAT) == migrations.FORMAT and not migrating and not has_unmoved_spaces

    while not engine.persist(is_current):
        _bring_up_to_date(engine)
    return engine.persist(read)


def names(engine: Engine) -> list[str]:
    return _in_current_format(engine, lambda: _names(engine))


def count_items(engine: Engine) -> int:
    """In all of a workspace's spaces. It migrates nothing, so it may be asked about other people's workspaces."""

    def count() -> int:
        sizes: list[Any] = [engine.redis.hlen(_key(engine, space, "items")) for space in _names(engine)]
        return int(sum(sizes)) + unmoved_spaces.count_items(RawWorkspace(engine.redis, engine.workspace))

    return engine.persist(count)


def read(engine: Engine, space: str) -> Stored:
    def read_whole() -> Stored:
        key = _key(engine, space, "header")
        # One connection, which fails if Redis restarts, since a scan's cursor would then skip items.
        with engine.redis.client() as connection:  # type: ignore[no-untyped-call]
            while True:
                version, last_number, focus, foci = connection.hmget(key, "version", *Header._fields)
                items = dict(connection.hscan_iter(_key(engine, space, "items"), count=_ITEMS_A_PAGE))
                if connection.hget(key, "version") == version:
                    header = Header(int(last_number or 0), from_json(focus or "null"), from_json(foci or "{}"))
                    return Stored((version or b"").decode(), header, list(items.values()))

    return _in_current_format(engine, read_whole)


@cache
def _script() -> str:
    return Path(__file__).with_suffix(".lua").read_text("utf-8")


def write(
    engine: Engine,
    space: str,
    read_version: str,
    header: Header,
    items: dict[int, bytes],
    removed: Iterable[int],
    *,
    needs_room: bool,
) -> bool:
    """Returns False, and stores nothing, if the space must be read again. A full store refuses what `needs_room`."""
    if needs_room:
        engine.server.require_room()
    fields = {name: to_json(value).decode() for name, value in header._asdict().items()}
    change = {
        "workspace": engine.workspace,
        "space": space,
        "format": str(migrations.FORMAT),
        "rq_prefix": RQ_KEY_PREFIX,
        "read_version": read_version,
        "header": fields | {"version": secrets.token_hex(12)},
        "needs_room": needs_room,
        "removed": [str(number) for number in removed],
    }
    arguments = (_script(), 0, to_json(change), *chain.from_iterable(items.items()))
    return bool(engine.persist(engine.redis.eval, *arguments))
