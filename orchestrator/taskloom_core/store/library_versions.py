"""Several versions' libraries on one Redis: running ours, finding another's, and removing old ones."""

import hashlib
import re
import time
from contextlib import suppress
from typing import Any

import redis
from pydantic_core import from_json

from taskloom_core.store.connection import Server
from taskloom_core.store.lua_loader import library, literal, script

Command = tuple[str | bytes, ...]

LAST_USED = "taskloom-libraries"
KEPT_SECONDS = 3_600  # after a library was last known to be in use
_RETRY_SECONDS = 5  # between tries to load ours while Redis has no room for it


def is_missing(error: redis.RedisError) -> bool:
    return "Function not found" in str(error)


def run_unloaded(server: Server, command: Command) -> bytes:
    """Make an FCALL that found our library missing."""
    refused = server.kept.get("library refused")
    if not isinstance(refused, float) or time.monotonic() > refused + _RETRY_SECONDS:
        try:
            server.redis.function_load(library().source, replace=True)
        except redis.ResponseError as error:
            if not isinstance(error, redis.OutOfMemoryError) and "MISCONF" not in str(error):
                raise
            server.kept["library refused"] = time.monotonic()
        else:
            tidy(server)
            return server.execute(command)
    # A full Redis takes no library, but it runs a script. That is slower, since each call builds the modules.
    source = script(str(command[1]).rpartition("_")[2])
    try:
        return server.execute(("EVALSHA", hashlib.sha1(source.encode()).hexdigest(), *command[2:]))
    except redis.exceptions.NoScriptError:
        return server.execute(("EVAL", source, *command[2:]))


def _loaded(connection: Any, *, with_code: bool = False) -> dict[str, bytes]:
    found = {}
    for reply in connection.function_list("taskloom_*", withcode=with_code):
        fields = dict(zip(reply[::2], reply[1::2], strict=True))
        if re.fullmatch(r"taskloom_[0-9a-f]{16}", name := fields[b"library_name"].decode()):
            found[name] = fields.get(b"library_code", b"")
    return found


def of_format_1(connection: redis.Redis, rq_prefix: str) -> str | None:
    """The library that wrote format 1 with this prefix. Its operations don't name it."""
    marks = (b"\nlocal FORMAT = 1\n", f"local RQ_PREFIX, TICKET_DATA = {literal(rq_prefix.encode())},".encode())
    loaded = _loaded(connection, with_code=True)
    return next((name for name, code in loaded.items() if all(mark in code for mark in marks)), None)


def tidy(server: Server) -> None:
    """Note that our library is in use, and remove those that are not. Any version loads its own again if it must."""
    connection: Any = server.redis
    with suppress(redis.RedisError):
        if not (others := _loaded(connection).keys() - {library().name}) and not connection.exists(LAST_USED):
            return
        now = connection.time()[0]
        # A full Redis refuses this, so nothing is removed when it could not be loaded again.
        connection.zadd(LAST_USED, {library().name: now})
        if others:
            connection.zadd(LAST_USED, dict.fromkeys(others, now), nx=True)
        unused = {name.decode() for name in connection.zrangebyscore(LAST_USED, 0, now - KEPT_SECONDS)}
        for key in connection.scan_iter("taskloom:*:meta", 1_000) if unused else ():
            if operation := connection.hget(key, "operation"):
                if not (needed := from_json(operation).get("library")):
                    return
                unused.discard(needed)
        for name in unused:
            if name in others:
                connection.function_delete(name)
            connection.zrem(LAST_USED, name)
