"""Follows a workspace's events from the present on."""

from taskloom_core.store.engine import Engine, Event

_A_READ = 500


class Feed:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._after = engine.latest_event()
        # Whether the last read may have missed some: the stream is capped, and the reader had fallen behind.
        self.skipped = False

    def read(self, seconds: float) -> list[Event]:
        """The next events, waiting up to `seconds` for the first."""
        events = self._engine.events(self._after, seconds, _A_READ)
        self.skipped = len(events) == _A_READ
        if events:
            self._after = events[-1].id
        return events
