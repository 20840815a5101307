"""Has the reaper know of programs that running attempts have started in sessions of their own.

If this process dies, they would otherwise go on beside the attempts' reruns. One that outlasts its attempt is let go.
"""

import os
from contextlib import suppress

from taskloom_workers.runtime import started_work
from taskloom_workers.runtime.attempt import Attempt
from taskloom_workers.supervisor import reaper

_SECONDS_BETWEEN_LOOKS = 0.25


class DetachedPrograms:
    def __init__(self) -> None:
        self._sessions: set[int] = set()
        self._next_look = 0.0

    def follow(self, running: list[Attempt], now: float) -> None:
        if now < self._next_look:
            return
        parents = [one.offspring for one in running if one.offspring and one.offspring.has_processes]
        born, sessions = started_work.handlers_processes() if parents else {}, set()
        for pid in {pid for parent in parents for pid in parent.its_own_among(born)}:
            with suppress(OSError):
                sessions.add(os.getsid(pid))
        sessions.discard(os.getpid())
        for session in sessions ^ self._sessions:
            reaper.set_watched(session, is_watched=session in sessions)
        self._sessions, self._next_look = sessions, now + _SECONDS_BETWEEN_LOOKS if parents else 0
