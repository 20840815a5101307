"""How much memory the embedded server may use on this machine."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# A rewrite's fork can double what the server holds, and running tasks still store results once it is full.
_SHARE = 3


def _group_limits(root: Path) -> Iterator[int]:
    """Those of this process's control groups, in either version, and of every group above them."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            with suppress(OSError, ValueError):  # it is not mounted here, or says "max"
                yield int((root / "sys/fs/cgroup" / mount / level / name).read_text())


def maxmemory(root: Path = Path("/")) -> int:
    import resource  # absent on Windows

    import psutil  # slow to import, and most commands find the server running

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    finite = [limit for limit in limits if limit != resource.RLIM_INFINITY]
    return min([psutil.virtual_memory().total, *_group_limits(root), *finite]) // _SHARE
