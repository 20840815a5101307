"""Badly behaved tasks, which run beside the healthy ones, and what must hold of each kind."""

import random
from collections import Counter, defaultdict

from support.store import job

_TIMED = {"timeoutSeconds": 0.3, "maxAttempts": 2}
KINDS = {
    "overruns": _TIMED,
    "is deaf": _TIMED,
    "leaves a thread": _TIMED,
    "leaves a fork": _TIMED,
    "blocks the loop": _TIMED,
    "overruns on a thread": _TIMED,
    "crashes": {},
}
_ASYNC = ("blocks the loop", "overruns on a thread")


class Mischief:
    def __init__(self, tasks, seed):
        self._tasks, self._order, self._deck = tasks, random.Random(f"{seed} mischief"), []
        self.kinds = {}

    def add(self):
        self._deck = self._deck or self._order.sample([*KINDS], len(KINDS))
        kind = self._deck.pop()
        config = job("misbehave_async" if kind in _ASYNC else "misbehave", {"how": kind}, **KINDS[kind])
        self.kinds[self._tasks.add(f"mischief {len(self.kinds)}", priority="high", **config).id] = kind

    @property
    def counts(self):
        return Counter(self.kinds.values())


def judge_mischief(tasks, record):
    """Each must have failed, and the code of an attempt that timed out must have ended before the next began."""
    events = defaultdict(list)
    for entry in record:
        events[entry["task"]].append(entry)
    for task in tasks:
        if task.state != "failed":
            yield f"{task.id} is {task.state}, not failed"
        lost = {attempt.attempt for attempt in task.history or () if attempt.outcome == "lost"}
        latest = None
        for entry in events[task.id]:
            if entry["event"] == "start":
                latest = entry["run"]
            elif entry["run"] != latest and entry["attempt"] not in lost:  # a lapsed lease allows an overlap
                yield f"{task.id} ran beside its own retry"
                break
