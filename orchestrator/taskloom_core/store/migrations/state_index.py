"""Merges format 1's sorted set for each lane into the one index by state."""

import re

from taskloom_core.store.migrations.raw_workspace import PAGE, RawWorkspace
from taskloom_core.store.wire.stored_names import LANES, lane_score


def merge_lanes(workspace: RawWorkspace) -> None:
    for lane in LANES:
        key = f"{workspace.prefix}lane:{lane}"
        while members := workspace.redis.zrange(key, 0, PAGE - 1):
            scored = (part for member in members for part in (lane_score(lane, _root_of(member)), member))
            workspace.write(("ZADD", workspace.prefix + "index", *scored), ("ZREM", key, *members))


def _root_of(member: bytes) -> int:
    return int(re.findall(rb"\d+", member)[0])
