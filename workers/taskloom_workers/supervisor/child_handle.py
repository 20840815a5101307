"""The supervisor's hold on one of its children."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

from taskloom_core.claiming.worker_session import Pulse, Session
from taskloom_core.projects.settings import Settings
from taskloom_workers.supervisor import reaper
from taskloom_workers.supervisor.ancestry import CHILD_MODULE
from taskloom_workers.supervisor.frozen_children import Deadlines
from taskloom_workers.supervisor.messages import Link


class Options(NamedTuple):
    slots: int
    mcp_patience: float | None  # seconds to wait for MCP servers before starting without them
    identity: list[int] | None  # of its checkout's directory
    ticket: tuple[str, str] | None = None  # the one job that a plain `rq worker` has taken, and its handler
    file_stamp: list[int] | None = None  # of taskloom.toml, from before the settings were read
    refuses_rivals: bool = False  # it does not start beside a worker that has other code under one of its names


class ChildProcess:
    """With a `session` from the start it is shared. Otherwise it is given one for each task that it is to run alone."""

    def __init__(
        self,
        settings: Settings,
        worker: str,
        session: Session | None,
        options: Options,
        deliver: Callable[["ChildProcess", list[Any]], None],
    ) -> None:
        self.session, self.is_shared, self.deadlines = session, session is not None, Deadlines()
        self.enlisted = self.drained = self.is_outdated = False
        self.descriptions: dict[str, str] | None = None
        self.pulse: Pulse | None = None
        self.healthy_tasks = 0  # that it is finishing, once it has been retired
        self.tasks_handed_over = 0  # by it, to processes of their own
        self.idle_since = 0.0
        self.files: dict[str, str] = {}  # that define its handlers, if it is shared
        self.stamps: dict[str, list[int] | None] = {}  # of what it has imported, if it runs tasks alone
        self.kill_at: float | None = None  # it has been told to end
        ours, theirs = socket.socketpair()
        with theirs:
            # Its own session, so Ctrl-C reaches only the supervisor. Our output may be a protocol, so it gets none.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", CHILD_MODULE, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._link = Link(ours.detach())
        self._link.listen(lambda message: deliver(self, message))
        self._outbox: SimpleQueue[tuple[object, ...]] = SimpleQueue()
        threading.Thread(target=self._post, name="outbox", daemon=True).start()
        level = logging.getLogger("taskloom").getEffectiveLevel()
        self.send("start", settings.pack(), level, worker, session and [session.id, *options])

    def send(self, *message: object) -> None:
        """Never blocks, even if the child has stopped reading."""
        self._outbox.put(message)

    def revoke(self, token: str) -> None:
        """The child must stop that handler, or say that it has none, or be killed."""
        self.deadlines.watch(token, 0, None)
        self.send("revoke", token)

    def _post(self) -> None:
        while message := self._outbox.get():
            self._link.send(*message)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def is_paused(self) -> bool:
        """Stopped by a signal. Its lease should then lapse, so that others take its tasks."""
        if not hasattr(os, "waitid") or self.has_ended():
            return False
        try:
            return os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return False

    def kill(self) -> str:
        """End it and whatever it started. Returns how it ended."""
        if not self.has_ended():
            reaper.kill_descendants(self._process.pid, and_itself=True)
        reaper.kill_group(self._process.pid)
        self._outbox.put(())
        code = self._process.wait()
        return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
