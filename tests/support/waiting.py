import time


def until(condition, seconds=30):
    """The condition's first true value. Fails if there is none in time."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition}"
        time.sleep(0.01)
    return value
