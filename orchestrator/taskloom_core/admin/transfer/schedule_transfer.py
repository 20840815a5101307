"""Schedules in an export. They arrive due at their next tick, and with no record of their earlier runs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from taskloom_core.admin.transfer.records import Cargo
from taskloom_core.automation import schedules
from taskloom_core.model.errors import NotFoundError
from taskloom_core.store.engine import Engine


def exported(engine: Engine) -> Iterator[dict[str, Any]]:
    for name in engine.run(schedules.names(engine.store)):
        with suppress(NotFoundError):
            schedule, state, _ = engine.run(schedules.stored(engine.store, name))
            yield schedule.model_dump(mode="json", exclude_unset=True) | {"fromFile": state["from_file"]}


def checked(engine: Engine, cargo: Cargo) -> list[dict[str, Any]]:
    """The arguments that set each of the file's schedules that the workspace lacks."""
    there = set(engine.run(schedules.names(engine.store)))
    return [
        engine.run(schedules.arguments(engine.store, record, from_file=record.from_file)) | {"only_if_new": True}
        for record in cargo.schedules()
        if record.name not in there
    ]
