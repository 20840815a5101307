import time
from contextlib import suppress


def until(condition, seconds=30, ignoring=()):
    """The condition's first true value. Fails if there is none in time. An error in `ignoring` means "not yet"."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(ignoring):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition}"
        time.sleep(0.01)
