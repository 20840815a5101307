"""Does what a sweep hands out: fires the schedules that are due, and prunes what is past its retention."""

from typing import Any

from taskloom_core.automation import schedules
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps


def do(store: Store, found: dict[str, Any]) -> Steps[None]:
    for name in found.get("due", ()):
        yield from schedules.fire(store, name)
    for args in found.get("expired", ()):
        yield from store.write("prune", args)
