"""The wait loop: look, rest, wait for the workspace's next event, and look again."""

import math
import time
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

from taskloom_core.model.errors import UnavailableError
from taskloom_core.model.outputs import Outcome, Progress
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Sleep, Steps
from taskloom_core.store.sweeper import INTERVAL, sweep

T = TypeVar("T")
Until = Literal["idle", "done"]
WAITED_THROUGH: dict[Until, tuple[Outcome, ...]] = {"idle": ("running",), "done": ("running", "waiting")}


class NotYet(NamedTuple):
    event: str  # the latest that the look took in, after which it is worth looking again
    progress: Progress | None = None


def until(
    store: Store, look: Callable[[bool], Steps[T | NotYet]], seconds: float | None, *, outlasts_outages: bool
) -> Steps[T]:
    """What `look` gives, once that is not `NotYet`. It is told when the time is up, and must then give its answer."""
    began = time.monotonic()
    deadline = began + (math.inf if seconds is None else seconds)
    while True:
        try:
            if not isinstance(seen := (yield from look(time.monotonic() >= deadline)), NotYet):
                return seen
            yield Sleep(pace(began, seen.progress))
            if not (yield from store.events(seen.event, min(INTERVAL, deadline - time.monotonic()), most=1)):
                yield from sweep.steps(store)  # this may be the only process alive
        except UnavailableError:
            if not outlasts_outages or time.monotonic() >= deadline:
                raise
            yield Sleep(pace(began))


def pace(began: float, progress: Progress | None = None) -> float:
    """How long a waiter rests between looks, to spare a busy Redis: less as the end comes near."""
    waited = time.monotonic() - began
    if progress and (done := progress.counts.get("completed")):
        return min(waited * (sum(progress.counts.values()) - done) / done / 3, waited, 0.05)
    return min(waited / 10, 0.05)
