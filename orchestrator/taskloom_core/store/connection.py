"""Connects to Redis by URL, or to the embedded server, and checks that the server is fit to hold tasks."""

import os
import re
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from weakref import WeakSet

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from taskloom_core.model.errors import InvalidInputError, StoreError, UnavailableError
from taskloom_core.projects.settings import Settings
from taskloom_core.store.embedded import data_files, embedded_server
from taskloom_core.store.embedded.guarded_connection import SealedConnection

# The engine repeats calls itself, with request ids, so the client library must not.
OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
    "retry": Retry(NoBackoff(), 0),
    "max_connections": 10_000,
}


def redact(url: str) -> str:
    return re.sub(r"(password=)[^&]*", r"\1***", re.sub(r"(?<=://).*@", "***@", url))


def _sentinel_client(library: ModuleType, url: str, options: dict[str, Any]) -> Any:
    """redis+sentinel://[user:password@]host:port[,host:port...]/service[/db][?option=value...]"""
    scheme, rest = url.split("+sentinel://", 1)
    authority, _, tail = rest.partition("/")
    credentials, _, hosts = authority.rpartition("@")
    parts = urlsplit("/" + tail)
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("a Sentinel URL names its service, as in redis+sentinel://host:26379/mymaster")
    options = options | dict(parse_qsl(parts.query)) | {"ssl": scheme == "rediss"}
    own = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    user, _, password = credentials.partition(":")
    addresses = [
        (address.hostname or "", address.port or 26379) for address in (urlsplit(f"//{h}") for h in hosts.split(","))
    ]
    sentinel = library.Sentinel(addresses, sentinel_kwargs=options | own | {"socket_timeout": 1})
    return sentinel.master_for(
        unquote(service),
        username=unquote(user) or None,
        password=unquote(password) or None,
        db=int(database or 0),
        **options,
    )


def client(url: str) -> redis.Redis:
    made: redis.Redis = client_from(redis, url, OPTIONS)
    return made


def client_from(library: ModuleType, url: str, options: dict[str, Any]) -> Any:
    """`library` is redis or redis.asyncio."""
    try:
        if re.match(r"rediss?\+sentinel://", url):
            return _sentinel_client(library, url, options)
        return library.Redis.from_url(url, **options)
    except (ValueError, TypeError) as error:
        cause = (
            "check its port, and percent-encode its password" if "@" in url and "scheme" not in str(error) else error
        )
        raise InvalidInputError(f"{redact(url)} is not a Redis URL: {cause}.") from None


def _forget_connections() -> None:
    """A forked child must not share its parent's sockets."""
    for server in _servers:
        server._idle = []


_servers: "WeakSet[Server]" = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_connections)


class Server:
    """A pool of connections to one Redis. Safe to share between threads."""

    def __init__(self, connection: redis.Redis, url: str, data_dir: Path | None = None) -> None:
        self.redis, self.url, self.data_dir = connection, url, data_dir
        self._idle: list[Any] = []
        _servers.add(self)
        # What is built from this server's data, and lasts as long as the connection.
        self.kept: dict[object, object] = {}

    @classmethod
    def unchecked(cls, settings: Settings) -> "Server":
        """Makes no connection yet, so it works while Redis is away."""
        if settings.redis_url:
            return cls(client(settings.redis_url), settings.redis_url)
        url, home = embedded_server.url(settings.data_directory), embedded_server.location(settings.data_directory)
        pool = redis.ConnectionPool.from_url(url, home=home, **OPTIONS)
        pool.connection_class = SealedConnection
        return cls(redis.Redis.from_pool(pool), url, settings.data_directory)

    @classmethod
    def open(cls, settings: Settings) -> "Server":
        server = cls.unchecked(settings)
        try:
            server._start()
            server._check()
        except BaseException:
            server.close()
            raise
        return server

    def execute(self, command: tuple[str | bytes, ...]) -> bytes:
        """One command with a string reply, without the pool's checks on each connection that it lends."""
        pool = self.redis.connection_pool
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = pool.get_connection()
        try:
            packed = hiredis.pack_command(command)  # type: ignore[arg-type]
            connection.send_packed_command([packed], check_health=False)
            reply: bytes = connection.read_response()
        except BaseException:
            # It may be broken, or reach a primary that has been demoted. If so, the idle ones do too.
            with suppress(IndexError):
                while True:
                    connection.disconnect()
                    pool.release(connection)
                    connection = self._idle.pop()
            raise
        self._idle.append(connection)
        return reply

    @property
    def is_local(self) -> bool:
        """Whether it is on this machine, so that a connection ends as soon as its process does."""
        address = urlsplit(self.url)
        return address.scheme == "unix" or address.hostname in ("localhost", "127.0.0.1", "::1")

    def info(self) -> dict[str, Any]:
        """The server's INFO, or nothing if this user may not ask."""
        try:
            return dict(self.redis.info())
        except redis.ResponseError:
            return {}

    def _start(self) -> None:
        if not self.data_dir:
            return
        embedded_server.ensure(self.data_dir)
        try:
            self.redis.ping()
        except redis.ConnectionError:  # it ran on files that have been replaced, and asking has stopped it
            embedded_server.ensure(self.data_dir)
        except redis.RedisError:
            pass  # for the checks to report

    def _check(self) -> None:
        try:
            info = self.info()
        except (redis.RedisError, TypeError) as error:
            raise self.unavailable(error) from None
        where = f"Redis at {redact(self.url)}"
        if int(str(info.get("redis_version", 7)).split(".")[0]) < 7:
            advice = " Run taskloom server stop, and the next command starts a newer one." if self.data_dir else ""
            raise StoreError(
                f"{where} is version {info['redis_version']}. Taskloom needs Redis 7.0 or newer, or Valkey.{advice}"
            )
        if info.get("cluster_enabled"):
            raise StoreError(f"{where} is a cluster, which Taskloom does not support. Use a single primary.")
        if info.get("maxmemory") and info["maxmemory_policy"] != "noeviction":
            raise StoreError(
                f"{where} would evict tasks when it is full: its maxmemory-policy is {info['maxmemory_policy']}. "
                "Set that to noeviction."
            )

    def warnings(self) -> list[str]:
        """What is unwise about the server, though not enough to refuse it."""
        info = self.info()
        if not info:
            return ["This user may not run INFO, so Redis's persistence and eviction can't be checked."]
        writes = info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")
        nearly_full = 0 < 0.9 * info.get("maxmemory", 0) < info.get("used_memory", 0)
        found = {
            "Redis has appendonly off, so a crash or restart can lose tasks. Turn it on.": not info.get("aof_enabled"),
            "Redis can't write to its disk.": "err" in writes,
            "Redis has used over 90% of its maxmemory. Past that it refuses new work, and then workers start no more "
            "tasks. Delete or prune some.": nearly_full,
        }
        return [warning for warning, applies in found.items() if applies]

    def require_room(self) -> None:
        if self.data_dir:
            embedded_server.require_room(self.data_dir)

    def compact(self) -> None:
        """Give the space of deleted tasks back to the disk. An external server's operator decides that."""
        if self.data_dir:
            with suppress(redis.RedisError):
                self.redis.bgrewriteaof()

    def unavailable(self, cause: Exception) -> UnavailableError:
        advice = "" if self.data_dir else " Check that it is running and that TASKLOOM_REDIS_URL is right."
        if self.data_dir and not data_files.are_settled(home := embedded_server.location(self.data_dir)):
            advice = (
                f" The store in {home} is missing or being restored. Put it back, or run any command to start anew."
            )
        return UnavailableError(f"Can't reach Redis at {redact(self.url)}: {str(cause).rstrip('.')}.{advice}")

    def recover(self) -> None:
        """Start the embedded server, if that is the one in use and it is not running."""
        if self.data_dir:
            embedded_server.revive(self.data_dir)

    def close(self) -> None:
        self.redis.close()
        self.redis.connection_pool.disconnect()
