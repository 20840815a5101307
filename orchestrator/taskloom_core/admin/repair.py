"""Checking a workspace, mending it, and pruning old tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import redis

from taskloom_core.admin.audit import Audit, Problem
from taskloom_core.admin.snapshot import Snapshot
from taskloom_core.model.errors import ConflictError, StuckOperationError
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import encode_tasks
from taskloom_core.todos.private_lists import Space

_LOOKS = 4  # at a workspace that keeps changing
_PASSES = 5  # of mending, since one correction can show the need for another
_A_CALL = 200


def _spaces(engine: Engine) -> list[Engine]:
    return [engine, *(space.engine for space in Space.every(engine))]


def _look(engine: Engine) -> tuple[list[Problem], bool]:
    """The problems, and whether the workspace stood still while it was read."""
    before = engine.latest_event()
    found = engine.persist(lambda: Audit(Snapshot(engine)).problems())
    return found, engine.latest_event() == before


def problems(workspace: Engine) -> Iterator[str]:
    """The invariants that do not hold. In a busy workspace, those that fail every time that it is read."""
    for engine in _spaces(workspace):
        lasting = None
        for _ in range(_LOOKS):
            found, still = _look(engine)
            texts = {problem.text for problem in found}
            lasting = texts if still or lasting is None else lasting & texts
            if still or not lasting:
                break
        yield from (text if engine is workspace else f"in a private space, {text}" for text in sorted(lasting or ()))


def _mend_once(engine: Engine, events: str) -> bool:
    """Returns whether there was anything to mend."""
    with engine.redis.pipeline() as changes:
        changes.watch(events, engine.prefix + "tasks")  # type: ignore[no-untyped-call]
        found = Audit(Snapshot(engine)).problems()
        changes.multi()
        for command in (command for problem in found for command in problem.commands):
            changes.execute_command(*command)  # type: ignore[no-untyped-call]
        try:
            changes.execute()
        except redis.WatchError:
            raise ConflictError(
                "The workspace changed while it was being mended. Stop its workers and agents first."
            ) from None
    numbers = list({problem.task for problem in found if problem.task})
    for start in range(0, len(numbers), _A_CALL):
        engine.write("mend", {"ids": numbers[start : start + _A_CALL]})
    return any(problem.commands or problem.task for problem in found)


def repair(workspace: Engine) -> None:
    """Rebuild whatever can be derived from the tasks' records and dependencies."""
    for engine in _spaces(workspace):
        try:
            engine.latest_event()
        except StuckOperationError:  # a wide operation that can't go on holds up every other call
            engine.redis.hdel(engine.prefix + "meta", "operation")
        for _ in range(_PASSES):
            if not engine.persist(partial(_mend_once, engine, workspace.prefix + "events")):
                break


def _prunable(engine: Engine, rule: dict[str, Any]) -> Iterator[str]:
    after = None
    while True:
        page = engine.read("prunable", rule | {"after": after})
        yield from page["ids"]
        if not (after := page.get("after")):
            return


def prune(engine: Engine, seconds: float, *, failed: bool = False, dry_run: bool = False) -> Counter[str | None]:
    """Delete the groups, and the tasks in none, that ended that long ago and that nothing depends on.

    Returns how many tasks each group had. Those in no group are counted under None.
    """
    rule = {"older_than": encode_tasks.milliseconds(seconds), "failed": failed}
    pruned, gone = Counter[str | None](), set[str]()
    keepers: dict[str, int] = {}  # how many others still depend on each that was spared
    kept_by: dict[str, list[str]] = defaultdict(list)
    for candidate in _prunable(engine, rule):
        free = [candidate]
        for number in free:
            found = engine.write("prune", rule | {"id": number, "pretend": dry_run})
            if needed_by := [other for other in found["needed_by"] if not (dry_run and other in gone)]:
                keepers[number] = len(needed_by)
                for other in needed_by:
                    kept_by[other].append(number)
            elif found["count"]:
                pruned[found.get("group")] += found["count"]
                gone.add(number)
                for spared in kept_by.pop(number, ()):
                    keepers[spared] -= 1
                    free += [spared] * (keepers[spared] == 0)
    return pruned
