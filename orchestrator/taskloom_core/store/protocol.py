"""Calls the Lua engine, through lost connections and other callers' wide operations."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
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
from taskloom_core.projects.places import NOWHERE, Place
from taskloom_core.store import library_versions, rq_prefix
from taskloom_core.store.connection import Server
from taskloom_core.store.lua_loader import library
from taskloom_core.store.request_ids import Request

T = TypeVar("T")
log = logging.getLogger("taskloom.store")

PATIENCE = 15.0  # seconds for which a call is repeated while Redis is away
# These finish or remove work, so they go on when Redis is out of memory.
_UPKEEP = {"advance", "announce", "delete", "enlist", "exchange", "forget", "mend", "prune", "renew", "retire", "sweep"}
# Repeating one of these is harmless without a request id.
_REPEATABLE = (_UPKEEP - {"delete", "forget", "prune"}) | {"stage", "progress", "embed"}
_AWAY = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.exceptions.MasterDownError)


class Event(NamedTuple):
    """One call's changes: each task's new state (or `deleted`), and the numbers of their main tasks."""

    id: str
    changes: str
    groups: list[str]
    offered: bool

    @property
    def tasks(self) -> dict[str, str]:
        return {f"t{number}": state for number, _, state in (part.partition(":") for part in self.changes.split())}


class Engine:
    """One space of keys: a workspace, or a private space within it."""

    def __init__(
        self, server: Server, workspace: str, space: str = "", patience: float = PATIENCE, place: Place = NOWHERE
    ) -> None:
        self.server, self.workspace, self.patience, self.place = server, workspace, patience, place
        self.redis = server.redis
        self.prefix, self.workspace_prefix = f"taskloom:{workspace}{space}:", f"taskloom:{workspace}:"
        self._space, self._name = space, library().name

    def read(self, name: str, args: dict[str, Any]) -> Any:
        return self._call("read", name, args)

    def read_together(self, **reads: tuple[str, dict[str, Any]]) -> dict[str, Any]:
        """Several small reads in one call. Their arguments may hold no None."""
        return dict(zip(reads, self.read("several", {"reads": list(reads.values())}), strict=True))

    def write(self, name: str, args: dict[str, Any], request: Request | None = None) -> Any:
        if name not in _UPKEEP:
            self.server.require_room()
        return self._call("upkeep" if name in _UPKEEP else "write", name, args, request)

    def announce(self, topic: str) -> None:
        """Add an event that has no tasks, and this topic as its one group."""
        self.write("announce", {"topic": topic})

    def workspaces(self) -> list[str]:
        """Every workspace on this server that has been written to."""
        names: Any = self.persist(lambda: self.redis.smembers("taskloom-workspaces"))
        return sorted(name.decode() for name in names)

    def latest_event(self) -> str:
        return str(self.read("latest_event", {})["id"])

    def events(self, after: str, seconds: float, most: int = 100) -> list[Event]:
        """The events after the given one, waiting up to `seconds` (less than the socket's timeout) for the first."""
        block = max(1, round(seconds * 1000))
        found: Any = self.persist(lambda: self.redis.xread({self.prefix + "events": after}, most, block))
        return [
            Event(entry.decode(), data[b"tasks"].decode(), data[b"groups"].decode().split(), data[b"offered"] == b"1")
            for entry, data in (found[0][1] if found else ())
        ]

    def _call(self, function: str, name: str, args: dict[str, Any], request: Request | None = None) -> Any:
        try:
            payload = to_json({key: value for key, value in args.items() if value is not None})
            if function == "read" or name in _REPEATABLE:
                return self.send(function, name, payload)
            return self.send(function, name, payload, request.label(name, args) if request else secrets.token_hex(12))
        except PydanticSerializationError as error:
            raise InvalidInputError(f"Some text is not valid Unicode: {error}") from None

    def send(self, function: str, name: str, payload: bytes, *request: str) -> Any:
        """`read` and `write` for a caller that makes its own JSON, in which nothing may be null."""
        while (reply := self._ask(function, name, payload, *request))[:1] == b"B":
            if receipt := reply[1:]:
                request = (receipt.decode(),)
            self._finish_operation()
        return _decode(reply)

    def _ask(self, function: str, name: str, payload: bytes, *request: str) -> bytes:
        command = ("FCALL", f"{self._name}_{function}", b"0", self.workspace, self._space, name, payload, *request)
        while (reply := self.persist(self._execute, command)) == b"P":
            _decode(self._ask("upkeep", "settle", to_json({"rq_prefix": self.rq_prefix()})))
        return reply

    def _execute(self, command: library_versions.Command) -> bytes:
        try:
            return self.server.execute(command)
        except redis.ResponseError as error:
            if not (library_versions.is_missing(error) and str(command[1]).startswith(self._name)):
                raise
        return library_versions.run_unloaded(self.server, command)

    def rq_prefix(self) -> str:
        return self.persist(rq_prefix.of, self.redis, self.workspace)

    def _advance(self, payload: bytes = b"{}") -> bytes:
        while (step := self._ask("upkeep", "advance", payload)) == b"B":
            pass
        return step

    def _finish_operation(self) -> None:
        """Only the library that began an operation is sure to understand what it stored."""
        if (step := self._advance())[:1] != b"O":
            _decode(step)
        elif not self._finish_with(owner := step[1:].decode()):
            self._take_over(owner)

    def _finish_with(self, owner: str) -> bool:
        """Returns whether that library is there, and could end its operation."""
        name = owner or self.persist(library_versions.of_format_1, self.redis, self.rq_prefix())
        if not name:
            return False
        command = ("FCALL", f"{name}_upkeep", b"0", self.workspace, self._space, "advance", b"{}")
        try:
            while (step := self.persist(self._execute, command)) == b"B":
                pass
        except UnavailableError:
            raise
        except StoreError:
            return False
        return step[:1] != b"E"

    def _take_over(self, owner: str) -> None:
        """Finish another library's operation with ours, or else drop it. Either may leave something to mend."""
        from taskloom_core.admin import maintenance

        orphan = to_json({"orphan": owner})
        if (step := self._advance(orphan))[:1] == b"O":
            return
        try:
            _decode(step)
        except StuckOperationError:
            _decode(self._ask("upkeep", "abandon", orphan))
            log.warning(
                'Another version of Taskloom left an operation half done in workspace "%s", and its code is gone. '
                "The rest was dropped, so check the last large change, and run taskloom doctor.",
                self.workspace,
            )
        with suppress(ConflictError):  # others are already at work in it
            maintenance.repair(self)

    def persist(self, action: Callable[..., T], *arguments: object) -> T:
        """Run something that is safe to repeat until Redis answers, or patience runs out."""
        deadline, pause, waited = None, 0.0, 0.0
        while True:
            try:
                return action(*arguments)
            except redis.RedisError as error:
                if not isinstance(error, _AWAY) and not str(error).startswith("BUSY"):
                    raise _store_error(error) from error
                # By the wall clock, as request ids expire: a machine that slept must not repeat a write.
                deadline = deadline or time.time() + self.patience
                # One more try even with no patience, since the connection may only have gone stale.
                is_spent = time.time() >= deadline or waited >= self.patience  # the clock may have been put back
                if (pause and is_spent) or isinstance(error, redis.AuthenticationError):
                    raise self.server.unavailable(error) from None
                time.sleep(pause)
                waited += pause
                if time.time() >= deadline + 60:
                    raise UnavailableError("This process was paused while Redis was away.") from None
                pause = min(pause * 2 + 0.01, 0.5)
                self.server.recover()


def _decode(reply: bytes) -> Any:
    body = from_json(reply[1:])
    if reply[:1] == b"E":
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
