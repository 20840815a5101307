"""Ends a wide operation that format 1 left half done. Only the library that began it understands what it stored."""

import logging

import redis

from taskloom_core.store import library_versions, rq_prefix
from taskloom_core.store.lua_loader import literal
from taskloom_core.store.migrations.raw_workspace import RawWorkspace

log = logging.getLogger("taskloom.store")


def finish(workspace: RawWorkspace, space: str = "") -> None:
    """Finish or drop the operation of the workspace, or of one of its private spaces, if there is one."""
    prefix = workspace.space_prefix(space)
    meta = prefix + "meta"
    stored, operation = workspace.redis.hmget(meta, "format", "operation")
    if stored != b"1" or not operation or _advance(workspace, space):
        return
    commands = [("HDEL", meta, "operation"), ("UNLINK", prefix + "scratch")]
    # A private space has nothing to repair, since only its items are kept.
    note = [] if space else [("HSET", meta, "dropped_operation", 1)]
    workspace.expecting(meta, format=1, operation=operation).write(*commands, *note)
    log.warning(
        'An older Taskloom left an operation half done in %sworkspace "%s", and its code is gone or failed. '
        "The rest was dropped, so check the last large change, and run taskloom doctor.",
        "a private list of " if space else "",
        workspace.name,
    )


def _find_library(workspace: RawWorkspace) -> str | None:
    """Format 1's operations don't name their library, and it had one for each prefix of RQ's keys."""
    prefix = literal(rq_prefix.of(workspace.redis, workspace.name))
    marks = (b"\nlocal FORMAT = 1\n", f"local RQ_PREFIX, TICKET_DATA = {prefix},".encode())
    for reply in workspace.redis.function_list("taskloom_*", withcode=True):
        library = dict(zip(reply[::2], reply[1::2], strict=True))
        if all(mark in library[b"library_code"] for mark in marks):
            return str(library[b"library_name"].decode())
    return None


def _advance(workspace: RawWorkspace, space: str) -> bool:
    """Returns whether the release's library is there, and could end the operation."""
    library = _find_library(workspace)
    if not library:
        return False
    try:
        while (reply := workspace.redis.fcall(f"{library}_upkeep", 0, workspace.name, space, "advance", "{}")) == b"B":
            pass
    except redis.ResponseError as error:
        # Trouble with Redis itself, such as a full disk, passes, and is no reason to drop anything.
        if library_versions.is_missing(error) or "user_function" in str(error):
            return False
        raise
    return bool(reply.startswith(b"R"))
