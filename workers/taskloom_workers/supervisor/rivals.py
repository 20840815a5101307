"""A rival is a live worker in the same checkout that has other code under a handler's name."""

import time
from collections.abc import Callable

from taskloom_core import InvalidInputError

_PATIENCE = 3.0  # seconds, in which a worker follows an edit that has just moved the handler to another file


def require_none(files: dict[str, str], read_neighbours: Callable[[], dict[str, dict[str, str]]]) -> None:
    """`files` has the one that defines each handler, and each neighbour has the like."""
    deadline = time.monotonic() + _PATIENCE
    while clashes := [
        (name, worker, theirs[name])
        for worker, theirs in read_neighbours().items()
        for name, file in files.items()
        if theirs.get(name, file) != file
    ]:
        if time.monotonic() > deadline:
            name, worker, other_file = min(clashes)
            raise InvalidInputError(
                f'The handler "{name}" is in {files[name]}, but the live worker {worker} in this checkout offers it '
                f"from {other_file}, and would run some of its tasks. Rename one of the two, pass --workspace with "
                "another name, or stop that worker or the MCP client that runs it."
            )
        time.sleep(0.1)
