"""Stores the schedules, hooks and retention of a project's taskloom.toml."""

from pathlib import Path

from taskloom_core.automation import schedules
from taskloom_core.model import times
from taskloom_core.model.errors import InvalidInputError, TaskloomError
from taskloom_core.model.inputs import Plan
from taskloom_core.model.schedules import Schedule
from taskloom_core.projects.settings import Settings
from taskloom_core.reading.listing import prunable
from taskloom_core.store.engine import Engine

_IDS_A_CALL = 200


def _store_schedules(engine: Engine, settings: Settings) -> None:
    wanted = []
    for name, rules in settings.schedules.items():
        try:
            schedule = Schedule(**dict(rules) | {"name": name, "plan": Plan.read(Path(rules.plan))})
            # A live worker may have older handlers than the one that is starting.
            engine.run(schedules.check_plan(engine.store, schedule, against_workers=False))
            wanted.append(engine.run(schedules.arguments(engine.store, schedule, from_file=True)))
        except TaskloomError as error:
            raise InvalidInputError(f"[schedules.{name}] in {settings.file}: {error}") from None
    for args in wanted:
        engine.write("set_schedule", args)
    for one in engine.run(schedules.described(engine.store, engine.run(schedules.names(engine.store)))).schedules:
        if one.from_file and one.name not in settings.schedules:
            engine.write("remove_schedule", {"name": one.name, "only_from_file": True})


def store(engine: Engine, settings: Settings) -> None:
    """The latest to start wins. A linked worktree, or a process with no file, changes nothing."""
    if not settings.file or settings.is_in_linked_worktree:
        return
    _store_schedules(engine, settings)
    periods = {kind: times.milliseconds(times.duration(text)) for kind, text in settings.retention if text}
    hooks = {name: handler for name, handler in settings.hooks if handler}
    args = {"hooks": hooks or None, "retention": periods or None, "checkout": engine.place.checkout}
    if engine.write("configure", args).get("needs_index"):
        ended = engine.run(prunable(engine.store, {"older_than": 0, "failed": True}))
        for start in range(0, len(ended), _IDS_A_CALL):
            engine.write("index_ended", {"ids": ended[start : start + _IDS_A_CALL]})
        engine.write("configure", args | {"is_indexed": True})
