"""Messages between a supervisor and its child: JSON arrays, whose first item is their kind."""

import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from pydantic_core import from_json, to_json


class Link:
    def __init__(self, descriptor: int) -> None:
        self._connection: Connection[Any, Any] = Connection(descriptor)
        self.descriptor, self._sending = descriptor, threading.Lock()

    def send(self, *message: object) -> None:
        with self._sending, suppress(OSError):  # the reader finds out that the other end has gone
            self._connection.send_bytes(to_json(message))

    def receive(self) -> list[Any]:
        """The next message, or ["closed"]."""
        try:
            message: list[Any] = from_json(self._connection.recv_bytes())
        except (EOFError, OSError):
            return ["closed"]
        return message

    def close(self) -> None:
        self._connection.close()

    def listen(self, deliver: Callable[[list[Any]], object]) -> None:
        """Deliver every message from a thread, ending with ["closed"]."""

        def read() -> None:
            while (message := self.receive()) != ["closed"]:
                deliver(message)
            deliver(message)

        threading.Thread(target=read, name="link", daemon=True).start()
