"""Several versions' libraries on one Redis: running ours, finding another's, and removing old ones."""

import hashlib
import re
import time
from contextlib import suppress
from operator import methodcaller
from typing import Any

import redis
from pydantic_core import from_json

from taskloom_core.store.connection import Server
from taskloom_core.store.lua_loader import library, script
from taskloom_core.store.steps import AskRedis, Command, RunLua, Steps, only

LAST_USED = "taskloom-libraries"
KEPT_SECONDS = 3_600  # after a library was last known to be in use
_RETRY_SECONDS = 5  # between tries to load ours while Redis has no room for it


def is_missing(error: redis.RedisError) -> bool:
    return "Function not found" in str(error)


def _ask(method: str, *args: object, **options: object) -> Steps[Any]:
    return only(AskRedis(methodcaller(method, *args, **options)))


def _run(*command: str | bytes) -> Steps[bytes]:
    return only(RunLua(command))


def run_unloaded(server: Server, command: Command) -> Steps[bytes]:
    """Make an FCALL that found our library missing."""
    refused = server.kept.get("library refused")
    if not isinstance(refused, float) or time.monotonic() > refused + _RETRY_SECONDS:
        try:
            yield from _ask("function_load", library().source, replace=True)
        except redis.ResponseError as error:
            if not isinstance(error, redis.OutOfMemoryError) and "MISCONF" not in str(error):
                raise
            server.kept["library refused"] = time.monotonic()
        else:
            yield from remove_unused()
            return (yield from _run(*command))
    # A full Redis takes no library, but it runs a script. That is slower, since each call builds the modules.
    source = script(str(command[1]).rpartition("_")[2])
    try:
        return (yield from _run("EVALSHA", hashlib.sha1(source.encode()).hexdigest(), *command[2:]))
    except redis.exceptions.NoScriptError:
        return (yield from _run("EVAL", source, *command[2:]))


def _loaded() -> Steps[set[str]]:
    replies = yield from _ask("function_list", "taskloom_*")
    names = (dict(zip(reply[::2], reply[1::2], strict=True))[b"library_name"].decode() for reply in replies)
    return {name for name in names if re.fullmatch(r"taskloom_[0-9a-f]{16}", name)}


def _in_mid_operation() -> Steps[set[str | None]]:
    """The libraries whose wide operations are unfinished. None stands for one that did not give its name."""
    owners, cursor = set[str | None](), 0
    while True:
        cursor, keys = yield from _ask("scan", cursor, "taskloom:*:meta", 1_000)
        for key in keys:
            if operation := (yield from _ask("hget", key, "operation")):
                owners.add(from_json(operation).get("library") or None)
        if not cursor:
            return owners


def remove_unused() -> Steps[None]:
    """Note that our library is in use, and remove those that are not. Any version loads its own again if it must."""
    with suppress(redis.RedisError):
        others = (yield from _loaded()) - {library().name}
        if not others and not (yield from _ask("exists", LAST_USED)):
            return
        now, _ = yield from _ask("time")
        # A full Redis refuses this, so nothing is removed when it could not be loaded again.
        yield from _ask("zadd", LAST_USED, {library().name: now})
        if others:
            yield from _ask("zadd", LAST_USED, dict.fromkeys(others, now), nx=True)
        unused = {name.decode() for name in (yield from _ask("zrangebyscore", LAST_USED, 0, now - KEPT_SECONDS))}
        if not unused or None in (needed := (yield from _in_mid_operation())):
            return
        for name in unused - needed:
            if name in others:
                yield from _ask("function_delete", name)
            yield from _ask("zrem", LAST_USED, name)
