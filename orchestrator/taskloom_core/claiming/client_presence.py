"""Tells one user's MCP clients apart, and knows which of them are still there.

A client's key expires unless it is renewed. One that is suspended, as by Ctrl-Z, renews nothing, so on this machine's
own Redis its open subscription also counts. A remote host's subscription could outlast the host by minutes. Beside the
embedded server, client_locks.py tells for certain.
"""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, Self

import redis

from taskloom_core.claiming import client_locks
from taskloom_core.model import limits
from taskloom_core.model.errors import StoreError, UnavailableError
from taskloom_core.store.engine import Engine, Runnable
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Sleep, Steps

_GATEWAY, _TOKEN = "gateway-", "token-"
_BEAT_SECONDS = 1.0
_GATEWAY_LIFE_MS = 7_000
_TOKEN_LIFE_MS = 1_800_000  # HTTP has no connection to watch, so a token's client is there while it keeps calling
_RECOVERY_MS = 3_000
_VISITS_KEPT = 1_000
_RESERVATION_MS = 10_000
_LEFT, _LEFT_LIFE_MS = b"left", 604_800_000  # in the key of a gateway that ended in good order, which leaves no doubt


class Client(NamedTuple):
    id: str
    agent: str | None = None  # the name under which it claims, unless it gives one
    inside_task: bool = False  # a handler started it
    user: str = ""  # a gateway's

    @classmethod
    def of_gateway(cls, user: str, *, inside_task: bool) -> Self:
        secret = secrets.token_hex(8)
        return cls(_GATEWAY + secret, f"{user[: limits.NAME - 7]}-{secret[:6]}", inside_task, user)

    @classmethod
    def of_token(cls, digest: str) -> Self:
        return cls(_TOKEN + digest[:16])

    @property
    def is_gateway(self) -> bool:
        return is_gateway(self.id)


class Visit(NamedTuple):
    """Where and when a gateway ran."""

    client: str
    directory: str | None  # None if a task started it, since nothing restarts such a one
    started: float
    last_seen: float


def is_gateway(client_id: str) -> bool:
    """Whether the client is a stdio gateway, whose end is noticed within seconds."""
    return client_id.startswith(_GATEWAY)


def _key(store: Store, name: str) -> str:
    return f"{store.prefix}client:{name}"


def _visits_key(store: Store, user: str) -> str:
    return _key(store, f"visits-{user.encode().hex()}")


@Runnable
def visits(store: Store, user: str) -> Steps[dict[str, Visit]]:
    """Those of the user's latest gateways, by id."""
    stored = yield from _unless_refused(
        store, lambda connection: connection.zrange(_visits_key(store, user), 0, -1, withscores=True)
    )
    found = (Visit._make([*json.loads(arrival), last_seen]) for arrival, last_seen in stored or ())
    return {visit.client: visit for visit in found}


@Runnable
def left_in_good_order(store: Store, client_ids: list[str]) -> Steps[set[str]]:
    """The others may have run on for a moment after they were last seen."""
    keys = [_key(store, client) for client in client_ids]
    stored: Any = (yield from store.ask(lambda connection: connection.mget(keys))) if keys else []
    return {client for client, value in zip(client_ids, stored, strict=True) if value == _LEFT}


@Runnable
def reserve(store: Store, gone: str, heir: Client) -> Steps[bool]:
    """Keep other new clients from a gone one's work while the heir takes it up. False if one of them came first."""
    key = _key(store, f"heir-of-{gone}")
    holder = yield from _unless_refused(
        store, lambda connection: connection.set(key, heir.id, nx=True, get=True, px=_RESERVATION_MS)
    )
    return holder in (None, heir.id.encode())


@Runnable
def end_reservation(store: Store, gone: str) -> Steps[None]:
    yield from _unless_refused(store, lambda connection: connection.delete(_key(store, f"heir-of-{gone}")))


@Runnable
def note_call(store: Store, client: Client) -> Steps[None]:
    """Count a token's client as present for a while. A gateway's `Presence` does that for itself."""
    if not client.is_gateway:
        yield from _unless_refused(
            store, lambda connection: connection.set(_key(store, client.id), 1, px=_TOKEN_LIFE_MS)
        )


def _unless_refused(store: Store, command: Callable[[redis.Redis], Any]) -> Steps[Any]:
    """Its reply, or None if Redis is full or does not let this user run it. Neither should fail the caller's call."""
    try:
        return (yield from store.ask(command))
    except UnavailableError:
        raise
    except StoreError:
        return None


@Runnable
def live(store: Store, client_ids: Iterable[str], asker: Client | None) -> Steps[set[str]]:
    """Those of the clients that are still there. Just after Redis has started, it can take 3 seconds to tell."""
    wanted = set(client_ids)
    found = wanted & {asker.id} if asker else set()
    if data_directory := store.server.data_dir:
        held = {one: client_locks.is_held(data_directory, one) for one in wanted - found if is_gateway(one)}
        found |= {one for one, is_held in held.items() if is_held}
        wanted -= {one for one, is_held in held.items() if is_held is False}
    if not (others := list(wanted - found)):
        return found
    keys = [_key(store, name) for name in ("recovering", asker.id if asker else "", *others)]
    stored: Any = yield from store.ask(lambda connection: connection.mget(keys))
    is_silent = any(is_gateway(other) and not value for other, value in zip(others, stored[2:], strict=True))
    if is_silent and (yield from _wait_for_renewals(store)):
        stored = yield from store.ask(lambda connection: connection.mget(keys))
        stored[0] = None  # the others have had their time to recover
    recovering, asker_is_known, *renewed = stored
    found |= {other for other, value in zip(others, renewed, strict=True) if value and value != _LEFT}
    silent = [other for other, value in zip(others, renewed, strict=True) if not value and is_gateway(other)]
    # After an outage or a sleep every gateway's key has expired, and the others need a moment to renew theirs.
    if recovering or (asker and asker.is_gateway and not asker_is_known):
        return found | {*silent}
    if silent and store.server.is_local:
        counts = yield from _unless_refused(
            store, lambda connection: connection.pubsub_numsub(*(_key(store, one) for one in silent))
        )
        found |= {other for other, (_, count) in zip(silent, counts or (), strict=False) if count}
    return found


def _wait_for_renewals(store: Store) -> Steps[bool]:
    """If Redis has only just started, give the gateways time to reach it again. Whether that was so."""
    info = (yield from _unless_refused(store, lambda connection: connection.info("server"))) or {}
    uptime: float = info.get("uptime_in_seconds", -1)  # also negative if the clock was put back
    remaining = _RECOVERY_MS / 1000 - uptime if uptime >= 0 else 0
    yield Sleep(max(remaining, 0))
    return remaining > 0


class Presence:
    """Shows that a gateway's client is there, from entering to leaving."""

    def __init__(self, engine: Engine, client: Client) -> None:
        self._engine, self._key = engine, _key(engine.store, client.id)
        directory = engine.place.directory[1] if engine.place.directory and not client.inside_task else None
        self._visits = _visits_key(engine.store, client.user)
        self._arrival = json.dumps([client.id, directory, time.time()])
        self._subscription: Any = engine.redis.pubsub()
        self._client, self._lock, self._left = client, ExitStack(), threading.Event()
        self._thread = threading.Thread(target=self._keep_renewing, name="presence", daemon=True)

    def __enter__(self) -> Self:
        if data_directory := self._engine.server.data_dir:
            with suppress(OSError):  # its key still shows it
                self._lock.enter_context(client_locks.hold(data_directory, self._client.id))
        with suppress(redis.RedisError):
            self._engine.redis.set(self._key, 1, px=_GATEWAY_LIFE_MS)
            self._subscription.subscribe(self._key)
        with suppress(redis.RedisError):
            self._note_visit()
            self._engine.redis.zremrangebyrank(self._visits, 0, -_VISITS_KEPT - 1)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self._thread.join()
        with suppress(redis.RedisError):
            self._note_visit()
        with suppress(redis.RedisError):
            self._subscription.close()
            self._engine.redis.set(self._key, _LEFT, px=_LEFT_LIFE_MS)
        self._lock.close()

    def _keep_renewing(self) -> None:
        while not self._left.wait(_BEAT_SECONDS):
            with suppress(redis.RedisError):
                if not self._engine.redis.pexpire(self._key, _GATEWAY_LIFE_MS):
                    self._engine.redis.set(_key(self._engine.store, "recovering"), 1, px=_RECOVERY_MS)
                    self._engine.redis.set(self._key, 1, px=_GATEWAY_LIFE_MS)
                self._stay_subscribed()
                self._note_visit()

    def _note_visit(self) -> None:
        self._engine.redis.zadd(self._visits, {self._arrival: time.time()})

    def _stay_subscribed(self) -> None:
        if not self._subscription.subscribed:
            self._subscription.subscribe(self._key)
        self._subscription.get_message()  # finds out if the connection has broken, and makes it again
