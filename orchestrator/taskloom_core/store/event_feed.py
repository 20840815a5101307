"""Follows a workspace's events from the present on."""

from collections.abc import Callable
from typing import Any, cast

from taskloom_core.store.engine import Engine, with_engine
from taskloom_core.store.protocol import Event
from taskloom_core.store.steps import Steps
from taskloom_core.store.waiting import NotYet, until

_A_READ = 500


class Feed:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._after = engine.latest_event()
        # Whether the last read may have missed some: the stream is capped, and the reader had fallen behind.
        self.skipped = self.has_gap = False  # the second is for certain

    def read(self, seconds: float) -> list[Event]:
        """The next events, waiting up to `seconds` for the first."""
        events = self._engine.events(self._after, seconds, _A_READ)
        self.skipped = len(events) == _A_READ
        self.has_gap = self.skipped and self._after != "0-0" and not self.earlier(1)
        if events:
            self._after = events[-1].id
        return events

    def earlier(self, most: int) -> list[Event]:
        """Those that have been read, or that came before the feed began, oldest first."""
        key = self._engine.prefix + "events"
        entries = self._engine.persist(self._engine.redis.xrevrange, key, self._after, "-", most) if most else ()
        return [Event.of(*entry) for entry in reversed(cast(Any, entries))]

    def follow(self, is_over: Callable[[], bool]) -> None:
        """Ask `is_over` until it says so: whenever there are events to `read`, and each second. Outlasts an outage."""

        def look(_is_last: bool) -> Steps[NotYet | None]:
            return None if (yield from with_engine(lambda _: is_over())) else NotYet(self._after)

        self._engine.run(until(self._engine.store, look, None, outlasts_outages=True))
