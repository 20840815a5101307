"""When a process must be killed because one of its handlers has not stopped."""

import math

from workers import awake

GRACE = 2.0  # seconds that a handler has to stop by itself
_LONGEST_DEFERRAL = 60.0


class Deadlines:
    def __init__(self) -> None:
        self._by_token: dict[str, tuple[float, str | None]] = {}
        self._deferred_until = 0.0

    def watch(self, token: str, seconds: float, error: str | None) -> None:
        """`error` is what the attempt fails with if it is killed. A revoked one has none."""
        deadline = awake.now() + seconds + GRACE
        if deadline < self._by_token.get(token, (math.inf,))[0]:
            self._by_token[token] = deadline, error

    def clear(self, token: str) -> None:
        self._by_token.pop(token, None)

    def postpone(self, seconds: float) -> None:
        """The handlers were paused for this long. Those that have lost their claims get no more time."""
        for token, (deadline, error) in list(self._by_token.items()):
            if error:
                self._by_token[token] = deadline + seconds, error

    def defer(self) -> None:
        """Hold off a little, for a neighbour that could not be run again."""
        self._deferred_until = awake.now() + GRACE

    def overdue(self) -> dict[str, str] | None:
        """None if no handler is overdue. Otherwise the errors, by token, of all that are past their time."""
        now, watched = awake.now(), list(self._by_token.items())
        slack = _LONGEST_DEFERRAL if now < self._deferred_until else 0
        if all(deadline + slack > now for _, (deadline, _) in watched):
            return None
        return {token: error for token, (deadline, error) in watched if error and deadline - GRACE <= now}
