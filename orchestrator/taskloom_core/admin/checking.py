"""Finds what is wrong in a workspace, even while it is in use."""

from collections.abc import Iterator
from typing import NamedTuple

from taskloom_core.admin.invariants import Audit, Problem
from taskloom_core.admin.raw_keys import Snapshot
from taskloom_core.store.connection import redact
from taskloom_core.store.engine import Engine

_LOOKS = 4  # at a workspace that keeps changing


class Checkup(NamedTuple):
    server: str  # its kind, version and address
    format: int | None  # None if the workspace has never been written to
    warnings: list[str]
    problems: list[str]


def _look(engine: Engine) -> tuple[list[Problem], bool]:
    """The problems, and whether the workspace stood still while it was read."""
    before = engine.latest_event()
    found = engine.persist(lambda: Audit(Snapshot(engine)).problems())
    return found, engine.latest_event() == before


def problems(engine: Engine) -> Iterator[str]:
    """The invariants that do not hold. In a busy workspace, those that fail every time that it is read."""
    lasting = None
    for _ in range(_LOOKS):
        found, still = _look(engine)
        texts = {problem.text for problem in found}
        lasting = texts if still or lasting is None else lasting & texts
        if still or not lasting:
            break
    yield from sorted(lasting or ())


def checkup(engine: Engine) -> Checkup:
    found, info = list(problems(engine)), engine.persist(engine.server.info)
    stored_format = int(engine.persist(lambda: engine.redis.hget(engine.prefix + "meta", "format")) or 0) or None
    kind = (
        f"Valkey {info['valkey_version']}"
        if "valkey_version" in info
        else f"Redis {info.get('redis_version', '')}".strip()
    )
    return Checkup(f"{kind} at {redact(engine.server.url)}", stored_format, engine.server.warnings(), found)
