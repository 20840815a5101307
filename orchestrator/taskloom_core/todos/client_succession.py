"""Decides which gone client a new one carries on from.

Nothing in MCP says that one process is another's restart, so it is judged from where and when each of them ran.
"""

import os
import time
from collections.abc import Collection
from typing import NamedTuple

from taskloom_core.claiming import client_presence
from taskloom_core.claiming.client_presence import Client, Visit
from taskloom_core.store.engine import Engine

RESTART_SECONDS = 600  # for this long after a client has left, its work waits for its restart
FORSAKEN_SECONDS = 30 * 86_400  # after this long, nobody is coming back for it
_SILENT_SECONDS = 2  # a gateway that has shown no life for this long may have been killed


class Predecessor(NamedTuple):
    id: str
    is_certain: bool  # the new client can only be its restart, and so knows its ids


class Succession:
    """One user's clients, as one of them finds them."""

    def __init__(self, engine: Engine, user: str, asker: Client | None) -> None:
        self._engine, self._asker, self._now = engine, asker, time.time()
        self._visits = client_presence.visits(engine, user)
        self._mine = self._visits.pop(asker.id, None) if asker else None

    def is_forsaken(self, gone: str) -> bool:
        if visit := self._visits.get(gone):
            return self._now - visit.last_seen > FORSAKEN_SECONDS
        return client_presence.is_gateway(gone)  # so long ago that its visit is forgotten

    def may_restart(self, gone: str) -> bool:
        """Whether a new client may yet come for its work. A token's client comes back as itself."""
        return gone in self._visits and not self.is_forsaken(gone)

    def has_just_left(self, gone: str) -> bool:
        return gone in self._visits and self._now - self._visits[gone].last_seen < RESTART_SECONDS

    def choose(self, gone: list[str], unfinished: Collection[str], settled: Collection[str]) -> Predecessor | None:
        """`gone` have left work, and come in the order of their last moves. `settled` are no longer new."""
        latest_first = sorted(gone, key=self._last_seen)[::-1]
        mine, visits = self._mine, [self._visits[client] for client in latest_first if client in self._visits]
        before_mine = [visit.client for visit in visits if mine and _could_be_restart(mine, visit)]
        if before_mine and not self._has_rival(self._visits[before_mine[0]], gone, settled):
            return Predecessor(before_mine[0], True)
        likeliest_first = sorted(latest_first, key=lambda one: (not self._ran_here(one), one not in unfinished))
        free = (one for one in likeliest_first if one in before_mine or not self._is_awaited(one, settled))
        return next((Predecessor(client, False) for client in free), None)

    def _last_seen(self, client: str) -> float:
        return self._visits[client].last_seen if client in self._visits else 0

    def _ran_here(self, client: str) -> bool:
        return bool(self._mine and client in self._visits and self._visits[client].directory == self._mine.directory)

    def _neighbours(self, visit: Visit) -> tuple[list[Visit], list[Visit]]:
        """The others that ran in its directory: those that are still there, and those that have gone."""
        others = [one for one in self._visits.values() if one.directory == visit.directory and one is not visit]
        live = client_presence.live(self._engine, (one.client for one in others), self._asker)
        return [one for one in others if one.client in live], [one for one in others if one.client not in live]

    def _has_rival(self, visit: Visit, with_work: list[str], settled: Collection[str]) -> bool:
        """Whether the asker could be another client's restart, or another client this one's."""
        assert self._mine
        live, gone = self._neighbours(visit)
        silent_since = min(self._mine.started, self._now - _SILENT_SECONDS)
        orderly = client_presence.left_in_good_order(self._engine, [one.client for one in (visit, *gone)])

        def end_of(one: Visit) -> float:
            return one.last_seen if one.client in orderly else one.last_seen + _SILENT_SECONDS

        ran_beside = [one for one in gone if one.started < end_of(visit) and visit.started < end_of(one)]
        return (
            any(one.client in with_work or one.last_seen > visit.last_seen - RESTART_SECONDS for one in ran_beside)
            or any(one.last_seen < silent_since for one in live)
            or any(_could_be_restart(one, visit) and one.client not in settled for one in live)
        )

    def _is_awaited(self, gone: str, settled: Collection[str]) -> bool:
        """Whether its own restart may be on its way, or has come and not yet asked."""
        visit = self._visits.get(gone)
        if not (visit and visit.directory):
            return False
        if self._engine.server.is_local and not os.access(visit.directory, os.F_OK):  # moved or removed
            return self.has_just_left(gone) and not (self._mine and self._mine.started >= visit.last_seen)
        return self.has_just_left(gone) or any(
            _could_be_restart(one, visit) and one.client not in settled for one in self._neighbours(visit)[0]
        )


def _could_be_restart(later: Visit, earlier: Visit) -> bool:
    return bool(later.directory) and later.directory == earlier.directory and later.started >= earlier.last_seen
