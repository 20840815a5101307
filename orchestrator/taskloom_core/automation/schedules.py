"""Sets, lists and fires schedules. See lua/model/schedules.lua."""

import hashlib
import logging
from operator import methodcaller
from typing import Any

from pydantic_core import from_json, to_json

from taskloom_core.automation.timing import Timing
from taskloom_core.model import limits, references
from taskloom_core.model.errors import ConflictError, InvalidInputError, NotFoundError
from taskloom_core.model.inputs import Plan
from taskloom_core.model.outputs import Group
from taskloom_core.model.parsing import parse
from taskloom_core.model.schedules import Schedule, Schedules, ScheduleStatus
from taskloom_core.planning import plan_inputs, submission
from taskloom_core.reading import handler_catalog, task_keys
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps

log = logging.getLogger("taskloom.schedules")

_NAMES_A_CALL = 100
_SILENCE_MS = 6_000  # whatever fires schedules looks every second
_NOBODY = "No process is alive to fire schedules. Start `taskloom worker`, `taskloom serve` or an MCP client."


def _document_of(schedule: Schedule) -> str:
    """All that a run is made from. It is refused if no run could be."""
    plan_inputs.filled(schedule.plan, schedule.inputs)
    try:
        plan = schedule.plan.model_dump(mode="json", exclude_unset=True)
    except ValueError as error:
        raise InvalidInputError(f"The plan is not JSON: {error}") from None
    if len(text := to_json({"plan": plan, "inputs": schedule.inputs})) > limits.SCHEDULE_BYTES:
        raise InvalidInputError(
            f"A schedule's plan can have {limits.SCHEDULE_BYTES:,} bytes, and this has {len(text):,}."
        )
    return text.decode()


def check_plan(store: Store, schedule: Schedule, *, against_workers: bool) -> Steps[list[str] | None]:
    """Refuse a plan that could not be submitted now. Returns any warnings."""
    plan = plan_inputs.filled(schedule.plan, schedule.inputs)
    draft = yield from task_keys.draft(store, plan.subtasks, plan.main_task)
    for chunk in draft.chunks():
        for start in range(0, len(outside := chunk.get("outside", ())), _NAMES_A_CALL):
            yield from store.read("get", {"ids": outside[start : start + _NAMES_A_CALL], "brief": True})
    if not against_workers:
        return None
    return (yield from handler_catalog.check_tasks(store, plan.subtasks, plan.main_task, draft.label))


def arguments(store: Store, schedule: Schedule, *, from_file: bool) -> Steps[dict[str, Any]]:
    """Those that set it."""
    timing = Timing.of(schedule)
    document, now = _document_of(schedule), (yield from store.read("schedules", {"names": []}))["now"]
    state = {
        "timing": to_json(timing._asdict()).decode(),
        "version": hashlib.sha256(document.encode()).hexdigest()[:16],
        "due": timing.after(now),
        "overlaps": schedule.overlap == "allow",
        "keep": schedule.keep,
        "from_file": from_file,
    }
    args = {"name": schedule.name, "plan": document, "schedule": state, "checkout": store.place.checkout}
    return args | {"most": limits.SCHEDULES}


def put(store: Store, schedule: Schedule) -> Steps[Schedules]:
    warnings = yield from check_plan(store, schedule, against_workers=True)
    yield from store.write("set_schedule", (yield from arguments(store, schedule, from_file=False)))
    found = yield from described(store, [schedule.name])
    return found.model_copy(update={"warnings": [*(warnings or ()), *(found.warnings or ())] or None})


def names(store: Store) -> Steps[list[str]]:
    found, cursor = set[str](), 0
    while True:
        cursor, page = yield from store.ask(methodcaller("zscan", store.prefix + "schedule_times", cursor, count=1_000))
        found.update(name.decode() for name, _ in page)
        if not cursor:
            return sorted(found)


def _rules(state: dict[str, Any]) -> dict[str, Any]:
    return {**from_json(state["timing"]), "overlap": "allow" if state["overlaps"] else "skip", "keep": state["keep"]}


def _status(raw: dict[str, Any]) -> ScheduleStatus:
    state = raw["schedule"]
    return ScheduleStatus.model_validate(
        _rules(state)
        | {
            "name": raw["name"],
            "from_file": state["from_file"],
            "next_run_at": state["due"],
            "last_run_at": state.get("last_at"),
            "last_group_id": raw.get("last_group"),
            "last_outcome": raw.get("last_outcome"),
            "last_skipped_at": state.get("skipped_at"),
            "last_error": state.get("error"),
        }
    )


def described(store: Store, wanted: list[str]) -> Steps[Schedules]:
    raws, is_fired = list[dict[str, Any]](), True
    while rest := wanted[len(raws) : len(raws) + _NAMES_A_CALL]:
        page = yield from store.read("schedules", {"names": rest})
        raws, is_fired = [*raws, *page["schedules"]], abs(page["now"] - page["fired"]) < _SILENCE_MS
    statuses = [_status(raw) for raw in raws if "schedule" in raw]
    return Schedules(schedules=statuses, warnings=None if is_fired else [_NOBODY])


def stored(store: Store, name: str) -> Steps[tuple[Schedule, dict[str, Any], int]]:
    """The schedule, its state, and Redis's time."""
    found = yield from store.read("schedule", {"name": name})
    if "plan" not in found:
        raise NotFoundError(f'There is no schedule "{name[:100]}" in this workspace.')
    state = found["schedule"]
    schedule = parse(Schedule, from_json(found["plan"]) | _rules(state) | {"name": name})
    return references.read_in(schedule), state, found["now"]


def _submit(store: Store, schedule: Schedule, tick: dict[str, Any]) -> Steps[Group | str]:
    """The new run, or why there is none."""
    plan: Plan = plan_inputs.filled(schedule.plan, schedule.inputs)
    draft = yield from task_keys.draft(store, plan.subtasks, plan.main_task)
    reply = yield from submission.send(store, draft, None, name=schedule.name, tick=tick)
    if "no_run" in reply:
        return str(reply["no_run"])
    for number in (yield from store.write("surplus_runs", {"name": schedule.name}))["ids"]:
        yield from store.write("prune", {"id": number, "older_than": 0, "failed": True, "if_stalled": True})
    return submission.group_of(reply, draft)


def run_now(store: Store, name: str) -> Steps[Group]:
    """One more run, which does not move its next tick."""
    schedule, _, _ = yield from stored(store, name)
    if isinstance(run := (yield from _submit(store, schedule, {"name": name})), str):
        raise ConflictError(
            f'The last run of "{name}" has not ended, and its overlap is skip. Wait for it, or cancel it.'
        )
    return run


def fire(store: Store, name: str) -> Steps[None]:
    """Take its tick if that is due. However many have gone by, that makes one run."""
    try:
        schedule, state, now = yield from stored(store, name)
    except NotFoundError:
        return
    if state["due"] > now:
        return
    following = Timing(**from_json(state["timing"])).after(now, state["due"])
    tick = {"name": name, "version": state["version"], "due": state["due"], "next": following}
    try:
        run = yield from _submit(store, schedule, tick)
    except (InvalidInputError, NotFoundError, ConflictError) as error:
        log.error('The schedule "%s" made no run. %s', name, error)
        yield from store.write("miss_tick", {"tick": tick, "error": str(error)[: limits.NOTE]})
        return
    if run == "overlap":
        log.info('The schedule "%s" made no run, since its last has not ended.', name)
