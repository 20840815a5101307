"""A loopback proxy for a test's own Redis, which loses replies and messages on request."""

import re
import socket
import threading
from collections import Counter
from contextlib import suppress

# FCALL function 0 workspace operation
_WRITE = re.compile(rb"_(?:write|upkeep)\r\n\$1\r\n0\r\n\$\d+\r\n[^\r]*\r\n\$\d+\r\n(\w+)\r\n")
_SUCCESS = re.compile(rb"\$\d+\r\nR")


class Proxy:
    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self._lock, self._doomed = threading.Lock(), Counter()
        self.dropped = Counter()  # by operation
        self.loses_messages = False  # those that Redis publishes

    def drop_after(self, operation):
        """Close the connection in place of the next reply which says that such a write has committed."""
        with self._lock:
            self._doomed[operation] += 1

    def calm(self):
        with self._lock:
            self._doomed.clear()

    def _drops(self, operation, reply):
        with self._lock:
            if not self._doomed[operation] or not _SUCCESS.match(reply):
                return False
            self._doomed[operation] -= 1
            self.dropped[operation] += 1
            return True

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        asked = []

        def requests():
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    asked.extend(name.decode() for name in _WRITE.findall(data))
                    server.sendall(data)
            _hang_up(server)

        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=requests, daemon=True).start()
            try:
                while (data := server.recv(1 << 16)) and not (asked and self._drops(asked.pop(), data)):
                    if not (self.loses_messages and data.startswith(b"*3\r\n$7\r\nmessage")):
                        client.sendall(data)
            finally:
                _hang_up(client)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
