"""How to call the Lua engine, through lost connections and other callers' wide operations. See steps.py."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import redis
from pydantic_core import PydanticSerializationError, from_json, to_json

from taskloom_core.model.errors import (
    REFUSALS,
    ConflictError,
    InvalidInputError,
    StoreError,
    StuckOperationError,
    UnavailableError,
)
from taskloom_core.projects.places import Place
from taskloom_core.store import library_versions
from taskloom_core.store.connection import Server
from taskloom_core.store.lua_loader import library
from taskloom_core.store.request_ids import Request
from taskloom_core.store.steps import AskRedis, Block, Command, RunLua, Sleep, Steps, only

T = TypeVar("T")
log = logging.getLogger("taskloom.store")

# A reply's first byte says what kind it is.
RESULT = b"R"  # JSON follows
_REFUSAL = b"E"  # JSON follows, with the kind of error and its message
_BUSY = b"B"  # a wide operation must be finished first. If it is this call's own, its receipt follows.
_OTHERS = b"O"  # the wide operation belongs to the library whose name follows
_OLD_FORMAT = b"M"  # the workspace must first be migrated

# These finish or remove work, so they go on when Redis is out of memory.
_UPKEEP = {
    "advance",
    "announce",
    "delete",
    "enlist",
    "exchange",
    "forget",
    "mend",
    "prune",
    "renew",
    "retire",
    "sweep",
    "configure",
    "index_ended",
    "miss_tick",
    "surplus_runs",
    "remove_schedule",
}
# Repeating one of these is harmless without a request id.
_REPEATABLE = (_UPKEEP - {"delete", "forget", "prune", "remove_schedule"}) | {
    "stage",
    "progress",
    "embed",
    "set_schedule",
}
AWAY = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.MasterDownError)

_REQUIRE_ROOM = Block(lambda engine: engine.server.require_room(), is_brief=True)
_RECOVER = Block(lambda engine: engine.server.recover())
_MIGRATE = Block(lambda engine: engine.migrate())
_REPAIR = Block(lambda engine: engine.repair())


class Event(NamedTuple):
    """One call's changes: each task's new state (or `deleted`), and the numbers of their main tasks."""

    id: str
    changes: str
    groups: list[str]
    offered: bool

    @classmethod
    def of(cls, entry: bytes, data: dict[bytes, bytes]) -> "Event":
        return cls(entry.decode(), data[b"tasks"].decode(), data[b"groups"].decode().split(), b"offered" in data)

    @property
    def tasks(self) -> dict[str, str]:
        return {f"t{number}": state for number, _, state in (part.partition(":") for part in self.changes.split())}


def advances_operation(command: Command) -> bool:
    """Whether the command runs one step of a wide operation."""
    return command[4] == "advance"


class Store:
    """A workspace, as operations see it. Its methods only give steps, for a driver to run."""

    def __init__(self, server: Server, workspace: str, patience: float, place: Place) -> None:
        self.server, self.workspace, self.patience, self.place = server, workspace, patience, place
        self.prefix, self._library = f"taskloom:{workspace}:", library().name

    def read(self, name: str, args: dict[str, Any]) -> Steps[Any]:
        return self._call("read", name, args)

    def read_together(self, **reads: tuple[str, dict[str, Any]]) -> Steps[dict[str, Any]]:
        """Several small reads in one call. Their arguments may hold no None."""
        replies = yield from self.read("several", {"reads": list(reads.values())})
        return dict(zip(reads, replies, strict=True))

    def write(self, name: str, args: dict[str, Any], request: Request | None = None) -> Steps[Any]:
        if name not in _UPKEEP:
            yield _REQUIRE_ROOM
        return (yield from self._call("upkeep" if name in _UPKEEP else "write", name, args, request))

    def ask(self, ask: Callable[[redis.Redis], Any]) -> Steps[Any]:
        """One plain Redis command, which must be safe to repeat. See `AskRedis`."""
        return self.persist(partial(only, AskRedis(ask)))

    def events(self, after: str, seconds: float, most: int = 100) -> Steps[list[Event]]:
        """The events after the given one, waiting up to `seconds` (less than the socket's timeout) for the first."""
        block = max(1, round(seconds * 1000))
        found = yield from self.ask(lambda client: client.xread({self.prefix + "events": after}, most, block))
        return [Event.of(*entry) for entry in (found[0][1] if found else ())]

    def _call(self, function: str, name: str, args: dict[str, Any], request: Request | None = None) -> Steps[Any]:
        try:
            payload = to_json({key: value for key, value in args.items() if value is not None})
            if function == "read" or name in _REPEATABLE:
                return self.send(function, name, payload)
            return self.send(function, name, payload, request.label(name, args) if request else secrets.token_hex(12))
        except PydanticSerializationError as error:
            raise InvalidInputError(f"Some text is not valid Unicode: {error}") from None

    def command(self, function: str, name: str, payload: bytes, *request: str) -> Command:
        return ("FCALL", f"{self._library}_{function}", b"0", self.workspace, name, payload, *request)

    def send(self, function: str, name: str, payload: bytes, *request: str) -> Steps[Any]:
        """`read` and `write` for a caller that makes its own JSON, in which nothing may be null.

        Its first call is always to run `command` with the same arguments, which `Engine.send` relies on.
        """
        while (reply := (yield from self._reply_to(function, name, payload, *request)))[:1] == _BUSY:
            if receipt := reply[1:]:
                request = (receipt.decode(),)
            yield from self._finish_operation()
        return _decode(reply)

    def _reply_to(self, function: str, name: str, payload: bytes, *request: str) -> Steps[bytes]:
        """The engine's reply, once the workspace has been given whatever it needs before it can answer."""
        attempt = partial(self._execute, self.command(function, name, payload, *request))
        while (reply := (yield from self.persist(attempt))) == _OLD_FORMAT:
            if (yield _MIGRATE):
                with suppress(ConflictError):  # others are already at work in it
                    yield _REPAIR
        return reply

    def _execute(self, command: Command) -> Steps[bytes]:
        try:
            reply: bytes = yield RunLua(command)
            return reply
        except redis.ResponseError as error:
            if not (library_versions.is_missing(error) and str(command[1]).startswith(self._library)):
                raise
        return (yield from library_versions.run_unloaded(self.server, command))

    def _advance(self, payload: bytes = b"{}") -> Steps[bytes]:
        while (step := (yield from self._reply_to("upkeep", "advance", payload))) == _BUSY:
            pass
        return step

    def _finish_operation(self) -> Steps[None]:
        """Only the library that began an operation is sure to understand what it stored."""
        if (step := (yield from self._advance()))[:1] != _OTHERS:
            _decode(step)
        elif not (yield from self._finish_with(owner := step[1:].decode())):
            yield from self._take_over(owner)

    def _finish_with(self, owner: str) -> Steps[bool]:
        """Returns whether that library is there, and could end its operation."""
        command = ("FCALL", f"{owner}_upkeep", b"0", self.workspace, "advance", b"{}")
        try:
            while (step := (yield from self.persist(partial(self._execute, command)))) == _BUSY:
                pass
        except UnavailableError:
            raise
        except StoreError:
            return False
        return step[:1] != _REFUSAL

    def _take_over(self, owner: str) -> Steps[None]:
        """Finish another library's operation with ours, or else drop it. Either may leave something to mend."""
        orphan = to_json({"orphan": owner})
        if (step := (yield from self._advance(orphan)))[:1] == _OTHERS:
            return
        try:
            _decode(step)
        except StuckOperationError:
            _decode((yield from self._reply_to("upkeep", "abandon", orphan)))
            log.warning(
                'Another version of Taskloom left an operation half done in workspace "%s", and its code is gone. '
                "The rest was dropped, so check the last large change, and run taskloom doctor.",
                self.workspace,
            )
        with suppress(ConflictError):  # others are already at work in it
            yield _REPAIR

    def persist(self, attempt: Callable[[], Steps[T]]) -> Steps[T]:
        """Run something that is safe to repeat until Redis answers, or patience runs out."""
        deadline, pause, waited = None, 0.0, 0.0
        while True:
            try:
                return (yield from attempt())
            except redis.RedisError as error:
                if not isinstance(error, AWAY) and not str(error).startswith("BUSY"):
                    raise _store_error(error) from error
                # By the wall clock, as request ids expire: a machine that slept must not repeat a write.
                deadline = deadline or time.time() + self.patience
                # One more try even with no patience, since the connection may only have gone stale.
                is_spent = time.time() >= deadline or waited >= self.patience  # the clock may have been put back
                if (pause and is_spent) or isinstance(error, redis.AuthenticationError):
                    raise self.server.unavailable(error) from None
            yield Sleep(pause)
            waited += pause
            if time.time() >= deadline + 60:
                raise UnavailableError("This process was paused while Redis was away.")
            pause = min(pause * 2 + 0.01, 0.5)
            yield _RECOVER


def _decode(reply: bytes) -> Any:
    body = from_json(reply[1:])
    if reply[:1] == _REFUSAL:
        raise REFUSALS[body["refusal"]](body["message"])
    return body


def _store_error(error: redis.RedisError) -> StoreError:
    if isinstance(error, redis.OutOfMemoryError):
        return StoreError(
            "Redis is out of memory, so nothing was stored. Delete or prune tasks, or raise its maxmemory."
        )
    if "MISCONF" in str(error):
        return StoreError(f"Redis can't write to its disk, so nothing was stored. Free some space. ({error})")
    return StoreError(f"Redis refused the call: {error}")
