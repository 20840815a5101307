"""A connection to the embedded server that sends nothing once the server's files have been removed or replaced."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import redis

from taskloom_core.store.embedded import data_files


class SealedConnection(redis.UnixDomainSocketConnection):
    """The server would go on acknowledging writes into files that nobody will read again."""

    port = None  # redis-py reads this when a connection times out, and its own class for sockets has none

    def __init__(self, home: Path, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._home, self._witnesses, self._servers_seal = home, data_files.witnesses(home), ""

    def _connect(self) -> socket.socket:
        opened: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
        try:
            opened.sendall(b"CONFIG GET syslog-ident\r\n")
            reply = opened.recv(1000).decode(errors="replace")
            if not reply.startswith("*"):
                raise ConnectionError(reply.strip() or "it closed the connection")
        except OSError:
            opened.close()
            raise
        told = reply.split()[-1]
        # An earlier Taskloom told its server none.
        self._servers_seal = told if told.startswith(data_files.SEAL_START) else data_files.seal(self._witnesses)
        return opened

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        if not self._sock:
            self.connect()  # type: ignore[no-untyped-call]
        if data_files.seal(self._witnesses) != self._servers_seal:
            with suppress(redis.RedisError):
                super().send_packed_command([b"SHUTDOWN NOSAVE\r\n"], False)  # type: ignore[no-untyped-call]
                self.read_response()
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(f"the files in {self._home} were removed or replaced while it ran")
        super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]
