"""Worker processes that a command starts on this machine."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from taskloom_core import InvalidInputError
from taskloom_core.projects.settings import Settings

if TYPE_CHECKING:
    from taskloom_workers.supervisor.pool import Pool

log = logging.getLogger("taskloom")


def require_unix() -> None:
    if sys.platform == "win32":
        raise InvalidInputError("Workers need Linux or macOS. Run them in WSL or a container, on the same Redis.")


def new_pool(settings: Settings, processes: int, slots: int, **how: Any) -> "Pool":
    require_unix()
    from taskloom_workers.supervisor.pool import Pool

    return Pool(settings, processes, slots, **how)


def wants_workers(settings: Settings, processes: int) -> bool:
    if processes and not settings.has_handlers:
        log.warning("No handlers are set up, so no workers were started.")
    return bool(processes and settings.has_handlers)


@contextmanager
def local_workers(settings: Settings, processes: int, slots: int, **how: Any) -> "Iterator[Pool | None]":
    with new_pool(settings, processes, slots, **how) if wants_workers(settings, processes) else nullcontext() as pool:
        yield pool
