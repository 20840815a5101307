"""Workers in a process of their own, which finish their running tasks after whoever started them has gone.

An MCP client kills its server soon after closing it, often with its whole process group.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from taskloom_core import InvalidInputError, TaskloomError, logs
from taskloom_core.projects.settings import Settings
from taskloom_workers.supervisor.messages import Link

_SECONDS_FOR_IDLE_WORKERS = 1.5


@contextmanager
def pool(settings: Settings, processes: int, slots: int) -> Iterator[None]:
    """Entering returns once every worker takes tasks."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    link = Link(ours.detach())
    try:
        link.send(settings.pack(), logging.getLogger("taskloom").getEffectiveLevel(), processes, slots)
        kind, *details = link.receive()
        if kind != "ready":
            raise InvalidInputError(details[0] if details else "Their process ended before it was ready.")
        yield
    finally:
        link.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_FOR_IDLE_WORKERS)


def _relay_standard_error() -> None:
    """Once the client has closed its end, a handler's next `print` would fail, so what is printed goes through here."""
    (source, sink), client = os.pipe(), os.dup(2)
    os.dup2(sink, 2)
    os.close(sink)

    def relay() -> None:
        while data := os.read(source, 65_536):
            with suppress(OSError):
                os.write(client, data)

    threading.Thread(target=relay, name="relay", daemon=True).start()


def main() -> None:
    from taskloom_workers.supervisor.pool import Pool

    link = Link(int(sys.argv[1]))
    if (message := link.receive()) == ["closed"]:
        return
    packed, log_level, processes, slots = message
    settings = Settings.unpack(packed)
    _relay_standard_error()
    logs.configure(settings.log_format, log_level)
    try:
        with Pool(settings, processes, slots) as workers:
            signal.signal(signal.SIGTERM, lambda *_: workers.ask_to_stop())
            link.send("ready")
            link.listen(lambda _closed: workers.shut_down())
            workers.join()
    except TaskloomError as error:
        link.send("refused", str(error))
        logging.getLogger("taskloom").error("The workers have stopped. %s", error)


if __name__ == "__main__":
    main()
