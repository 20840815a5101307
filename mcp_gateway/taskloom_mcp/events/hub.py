"""One reader of a workspace's events, for any number of waits, subscriptions and boards."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from taskloom_core import TaskloomError
from taskloom_core.store.event_feed import Feed
from taskloom_core.store.protocol import Event

_REST = 0.01  # between reads, so that a busy graph's events come in batches


class News(NamedTuple):
    """A batch of events. With `everything`, some were missed, so anything may have changed."""

    events: list[Event]
    groups: set[str]
    offered: bool
    everything: bool


class Hub:
    """Listeners are called on the event loop. Its thread reads only while there are some."""

    def __init__(self, feed: Feed, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._listeners: dict[object, Callable[[News], object]] = {}
        self._feed, self._wanted = feed, threading.Event()
        threading.Thread(target=self._read, name="hub", daemon=True).start()

    def subscribe(self, listener: Callable[[News], object]) -> Callable[[], None]:
        """Hear of every change from now on. Returns how to stop."""
        key = object()
        self._listeners[key] = listener
        self._wanted.set()

        def unsubscribe() -> None:
            self._listeners.pop(key, None)
            if not self._listeners:
                self._wanted.clear()

        return unsubscribe

    @contextmanager
    def listening(self, listener: Callable[[News], object]) -> Iterator[None]:
        unsubscribe = self.subscribe(listener)
        try:
            yield
        finally:
            unsubscribe()

    @contextmanager
    def flag(self, matters: Callable[[News], object], changed: asyncio.Event) -> Iterator[asyncio.Event]:
        """Set `changed` whenever there is news that matters."""
        with self.listening(lambda news: changed.set() if news.everything or matters(news) else None):
            yield changed

    def _read(self) -> None:
        missed = False
        while self._wanted.wait() and not self._loop.is_closed():
            try:
                events = self._feed.read(2)
            except TaskloomError:
                missed = True
                time.sleep(0.5)
                continue
            if events or missed:
                groups = {group for event in events for group in event.groups}
                news = News(events, groups, any(event.offered for event in events), missed or self._feed.skipped)
                try:
                    self._loop.call_soon_threadsafe(self._deliver, news)
                except RuntimeError:
                    return
                time.sleep(_REST)
            missed = False

    def _deliver(self, news: News) -> None:
        for listener in list(self._listeners.values()):
            listener(news)
