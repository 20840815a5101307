"""Converts a workspace's RQ jobs and registries."""

import re
from itertools import product

from rq.serializers import DefaultSerializer

from taskloom_core.store import lua_loader
from taskloom_core.store.migrations.raw_workspace import PAGE, RawWorkspace, pages

# Format 1 scored a ticket by the time in milliseconds, which is far above any expiry of RQ's own.
_LEAST_OLD_SCORE = "(1e12"
_SCORE_OFFSET = 10**14


def rename_function(workspace: RawWorkspace) -> None:
    """The module that a stock RQ worker imports for a ticket has moved."""
    data = DefaultSerializer.dumps((lua_loader.TICKET_FUNCTION, None, (), {}))
    # The scan also finds other prefixes' jobs, and those of a workspace whose name is this one's and then "-t".
    ours = re.compile(re.escape(f"{workspace.rq_prefix}:job:{workspace.name}-t".encode()) + rb"\d+-\d+")
    for jobs in pages(filter(ours.fullmatch, workspace.redis.scan_iter(f"*:job:{workspace.name}-t*", PAGE))):
        workspace.write(*(("REPLACE_FIELD", job, "data", data) for job in jobs))


def rescore(workspace: RawWorkspace) -> None:
    """RQ reads a score as an expiry, and a negative one as "never"."""
    prefix = workspace.rq_prefix
    handlers = workspace.redis.sscan_iter(workspace.prefix + "queues", count=PAGE)
    for handler, priority, registry in product(handlers, ("high", "medium", "low"), ("wip", "finished", "failed")):
        key = f"{prefix}:{registry}:{workspace.name}.{handler.decode()}.{priority}"
        while found := workspace.redis.zrangebyscore(key, _LEAST_OLD_SCORE, "(+inf", 0, PAGE, withscores=True):
            workspace.write(*(("ZADD", key, "XX", int(score) - _SCORE_OFFSET, job) for job, score in found))
