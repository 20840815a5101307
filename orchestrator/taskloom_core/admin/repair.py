"""Mends a workspace."""

import redis

from taskloom_core.admin.invariants import Audit
from taskloom_core.admin.raw_keys import Snapshot
from taskloom_core.model.errors import ConflictError, StuckOperationError
from taskloom_core.store.engine import Engine

_PASSES = 5  # of mending, since one correction can show the need for another
_A_CALL = 200


def _mend_once(engine: Engine) -> bool:
    """Returns whether there was anything to mend."""
    with engine.redis.pipeline() as changes:
        changes.watch(engine.prefix + "events", engine.prefix + "tasks")  # type: ignore[no-untyped-call]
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


def repair(engine: Engine) -> None:
    """Rebuild whatever can be derived from the tasks' records and dependencies."""
    try:
        engine.latest_event()
    except StuckOperationError:  # a wide operation that can't go on holds up every other call
        engine.redis.hdel(engine.prefix + "meta", "operation")
    for _ in range(_PASSES):
        if not engine.persist(_mend_once, engine):
            break
