"""A clock that stands still while this process does, so that a sleeping machine times nothing out.

The system's monotonic clock runs on through SIGSTOP and a paused virtual machine, and on some systems through sleep.
"""

import os
import threading
import time
from functools import cache

_BEAT = 0.25
_LONGEST_GAP = 1.0  # between beats; past this the process was not running


class _Clock:
    def __init__(self) -> None:
        self._lock, self._awake = threading.Lock(), 0.0
        self._seen, self._used = time.monotonic(), time.process_time()
        threading.Thread(target=self._beat, name="clock", daemon=True).start()

    def read(self) -> float:
        with self._lock:
            seen, used = time.monotonic(), time.process_time()
            gap = seen - self._seen
            # A handler that holds the interpreter also stops the beat, but it uses the processor.
            self._awake += gap if gap <= _LONGEST_GAP else min(gap, used - self._used)
            self._seen, self._used = seen, used
            return self._awake

    def _beat(self) -> None:
        while True:
            time.sleep(_BEAT)
            self.read()


@cache
def _clock(_owner: int) -> _Clock:
    return _Clock()


def now() -> float:
    return _clock(os.getpid()).read()
