"""Notices that the worker's checkout has been moved or removed, after which its paths may lead into another."""

import os

from taskloom_core.projects.settings import Settings


class Whereabouts:
    def __init__(self, settings: Settings) -> None:
        self.path = settings.directory
        # Held open, so that nothing made later at that path can be given its number.
        self._held = os.open(self.path, os.O_RDONLY) if settings.checkout else None
        self.identity = None if self._held is None else list(os.fstat(self._held)[1:3])

    def close(self) -> None:
        if self._held is not None:
            os.close(self._held)


def has_moved(path: str | os.PathLike[str], identity: list[int] | None) -> bool:
    try:
        return identity is not None and list(os.stat(path)[1:3]) != identity  # noqa: PTH116
    except OSError:
        return True
