"""An asyncio client for a server that connection.py has opened and checked."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from taskloom_core.store import connection
from taskloom_core.store.embedded import data_files, embedded_server

_OPTIONS = connection.OPTIONS | {"retry": Retry(NoBackoff(), 0)}


class _SealedConnection(redis.asyncio.UnixDomainSocketConnection):
    """As embedded/guarded_connection.py: it sends nothing once the server's files have been removed or replaced."""

    def __init__(self, home: Path, **options: Any) -> None:
        super().__init__(**options)
        self._home, self._witnesses = home, data_files.witnesses(home)
        self._servers_seal: str | None = None

    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[no-untyped-call]
        self._servers_seal = None

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        if not self.is_connected:
            await self.connect()  # type: ignore[no-untyped-call]
        if self._servers_seal is None:
            await super().send_packed_command(b"CONFIG GET syslog-ident\r\n", False)
            told = (await self.read_response())[-1].decode(errors="replace")
            self._servers_seal = told if told.startswith(data_files.SEAL_START) else data_files.seal(self._witnesses)
        if data_files.seal(self._witnesses) != self._servers_seal:
            with suppress(redis.RedisError):
                await super().send_packed_command(b"SHUTDOWN NOSAVE\r\n", False)
                await self.read_response()
            await self.disconnect()
            raise redis.ConnectionError(f"the files in {self._home} were removed or replaced while it ran")
        await super().send_packed_command(command, check_health)


def client(server: connection.Server) -> redis.asyncio.Redis:
    if not server.data_dir:
        made: redis.asyncio.Redis = connection.client_from(redis.asyncio, server.url, _OPTIONS)
        return made
    pool = redis.asyncio.ConnectionPool.from_url(server.url, home=embedded_server.location(server.data_dir), **_OPTIONS)
    pool.connection_class = _SealedConnection
    return redis.asyncio.Redis.from_pool(pool)
