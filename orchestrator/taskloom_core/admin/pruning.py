"""Deletes tasks that ended long ago."""

from collections import Counter, defaultdict

from taskloom_core.reading.listing import prunable
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import encode_tasks


def prune(engine: Engine, seconds: float, *, failed: bool = False, dry_run: bool = False) -> Counter[str | None]:
    """Delete the groups, and the tasks in none, that ended that long ago and that nothing depends on.

    Returns how many tasks each group had. Those in no group are counted under None.
    """
    rule = {"older_than": encode_tasks.milliseconds(seconds), "failed": failed}
    pruned, gone = Counter[str | None](), set[str]()
    keepers: dict[str, int] = {}  # how many others still depend on each that was spared
    kept_by: dict[str, list[str]] = defaultdict(list)
    for candidate in engine.run(prunable(engine.store, rule)):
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
