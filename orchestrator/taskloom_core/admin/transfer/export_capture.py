"""Copies a workspace's tasks as they were at one moment, without pausing anyone who is changing them.

It reads every task, and then reads again those that the event stream says have changed. The moment is that of the
first call which leaves nothing to read again.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pydantic_core import from_json, to_json

from taskloom_core.admin.transfer.spill_file import Shelf
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire.decode_replies import Raw

_IDS_A_CALL = 300
_MOST_EFFORT = 32  # times the usual budget of a call
_MOST_SETBACKS = 500  # calls after which there was no less to read again
_MOST_STARTS = 10


class Capture:
    """`is_one_moment` is false only if the workspace kept changing faster than it could be read."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.last_id, self.is_one_moment = 0, False
        for starts_left in reversed(range(_MOST_STARTS)):
            self._start()
            self._read_all(despite_gaps=not starts_left)
            self._catch_up()
            if not self._missed_events:
                break

    def _start(self) -> None:
        self._shelf, self._keys = Shelf(), dict[int, int]()
        self._dependents: dict[int, list[int]] = defaultdict(list)
        self._stale: set[int] = set()
        self._event: str | None = None
        self._missed_events = False

    def _read(self, **args: Any) -> Raw:
        page: Raw = self._engine.read("export", {"after": self._event, **args})
        self._event, self.last_id = page["event"], page["last_id"]
        self._missed_events |= "missed" in page
        self._stale.update(map(int, page["stale"]))
        for raw in page["tasks"]:
            number = int(raw["id"])
            self._keys[number] = self._shelf.put(to_json(raw))
            self._stale.discard(number)
            for dependency in raw["dependencies"].split():
                self._dependents[int(dependency)].append(number)
        gone = [*map(int, page["gone"])]
        for number in gone:
            self._keys.pop(number, None)
            self._stale.discard(number)
        # They have inherited its dependencies, which makes no event.
        self._stale.update(
            other for number in gone for other in self._dependents.pop(number, ()) if other in self._keys
        )
        return page

    def _read_all(self, despite_gaps: bool) -> None:
        page = self._read()
        while page["before"] > 1 and (despite_gaps or not self._missed_events):
            page = self._read(before=page["before"])

    def _catch_up(self) -> None:
        setbacks = 0
        while setbacks < _MOST_SETBACKS and not self._missed_events:
            effort, backlog = min(_MOST_EFFORT, 1 + setbacks), len(self._stale)
            page = self._read(ids=[*map(str, islice(self._stale, _IDS_A_CALL * effort))], effort=effort)
            if not (self._stale or "behind" in page or self._missed_events):
                self.is_one_moment = True
                return
            setbacks += len(self._stale) >= backlog

    def tasks(self) -> Iterator[Raw]:
        """As the engine gave them, highest id first."""
        return (from_json(self._shelf.get(self._keys[number])) for number in sorted(self._keys, reverse=True))
