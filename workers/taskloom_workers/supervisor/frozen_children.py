"""When a process must be killed because a handler holds the interpreter, so that its own watchdog can't run."""

import math

from taskloom_core.claiming.worker_session import Report
from taskloom_workers.supervisor import awake_clock

GRACE = 2.0  # seconds that a handler has to stop by itself
_PATIENCE_FOR_NEIGHBOURS = 10.0


class Deadlines:
    def __init__(self) -> None:
        self._by_token: dict[str, tuple[float, Report | None]] = {}
        self._last_heard = awake_clock.now()

    def watch(self, token: str, seconds: float, report: Report | None) -> None:
        """`report` is how the attempt ends if it is killed. A revoked one needs none."""
        deadline = awake_clock.now() + seconds + GRACE
        if deadline < self._by_token.get(token, (math.inf,))[0]:
            self._by_token[token] = deadline, report

    def clear(self, token: str) -> None:
        self._by_token.pop(token, None)

    def hear(self) -> None:
        """The process has answered, so its interpreter is not held."""
        self._last_heard = awake_clock.now()

    def postpone(self, seconds: float) -> None:
        """The handlers were paused for this long. Those that have lost their claims get no more time."""
        self._last_heard += seconds
        for token, (deadline, report) in self._by_token.items():
            if report:
                self._by_token[token] = deadline + seconds, report

    def verdict(self, held: set[str]) -> list[Report] | None:
        """None while the process may live. Otherwise the report of the attempt at fault, if it can be only one."""
        now = awake_clock.now()
        overdue = [report for deadline, report in self._by_token.values() if deadline <= now]
        is_alone = len(held | self._by_token.keys()) == 1
        if not overdue or now - self._last_heard < (GRACE if is_alone else _PATIENCE_FOR_NEIGHBOURS):
            return None
        return [report for report in overdue if report and is_alone]
