import socket
import subprocess

import redis

from support.waiting import until
from taskloom_core.store.embedded import embedded_server


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """A real server on a free loopback port, with its data in `directory`."""

    def __init__(self, directory, *options):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.options, self.port = directory, options, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = [embedded_server.binary(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(
            [*command, "--dir", self.directory, "--logfile", "redis.log", "--appendonly", "yes", *self.options],
            restore_signals=False,  # so that a limit on file size looks like a full disk
        )
        until(self._answers)
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "redis.log").read_text()
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.client.close()
        self.kill()
