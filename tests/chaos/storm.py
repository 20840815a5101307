"""Deals faults from a shuffled deck. The seed fixes their order; the machine decides what each one meets."""

import random
import signal
import time
from collections import Counter

from chaos.fleet import send

INTERVAL = 0.5  # seconds between faults, on average
_PAST_THE_LEASE = 13
_PROCESSES = ("supervisor", "child", "gateway")
_DECK = [
    *(("kill", target) for target in (*_PROCESSES, "child", "redis")),
    *(("pause", target) for target in (*_PROCESSES, "supervisor", "child")),
    *(("long pause", target) for target in _PROCESSES),
    *(("drop", operation) for operation in ("add", "claim", "update", "exchange", "exchange", "exchange", "renew")),
]
ROUND = len(_DECK)


class Storm:
    def __init__(self, fleet, server, proxy, seed):
        self._fleet, self._server, self._proxy = fleet, server, proxy
        self._order, self._chance = random.Random(seed), random.Random(f"{seed} details")
        self._deck, self._paused, self._dealt = [], {}, Counter()

    @property
    def counts(self):
        """Only the faults that met their target."""
        return self._dealt + Counter({f"drop after {name}": n for name, n in self._proxy.dropped.copy().items()})

    @property
    def is_over(self):
        return not self._paused

    def rest(self):
        time.sleep(self._chance.uniform(0, 2 * INTERVAL))

    def resume_due(self):
        for process, due in list(self._paused.items()):
            if time.monotonic() >= due or not process.is_running():
                send(process, signal.SIGCONT)
                del self._paused[process]

    def strike(self):
        self._deck = self._deck or self._order.sample(_DECK, ROUND)
        fault, target = self._deck.pop()
        if fault == "drop":
            self._proxy.drop_after(target)
        elif self._kill_redis() if target == "redis" else self._signal(fault, target):
            self._dealt[f"{fault} {target}"] += 1
        else:
            self._deck.insert(0, (fault, target))

    def _kill_redis(self):
        self._server.kill()
        time.sleep(self._chance.uniform(0, 1))
        return self._server.start()

    def _signal(self, fault, target):
        kind = "serve" if target == "gateway" else "worker"
        members = [member for member in self._fleet.members if member.kind == kind]
        if self._chance.random() < 0.85:  # mostly those at work, but also those that are starting or paused
            members = [one for one in members if one.has_started and not {one.process, one.child()} & {*self._paused}]
        if not members:
            return False
        member = self._chance.choice(members)
        process = member.child() if target == "child" else member.process
        if not process or (fault != "kill" and process in self._paused):
            return False
        if fault == "kill":
            member.killed |= target != "child"
            return send(process, signal.SIGKILL)
        seconds = _PAST_THE_LEASE if fault == "long pause" else self._chance.uniform(0.1, 3)
        self._paused[process] = time.monotonic() + seconds
        return send(process, signal.SIGSTOP)
