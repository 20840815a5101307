"""Some workers under one process: each is a supervisor on a thread, with a child process of its own."""

import threading
import time
from contextlib import ExitStack, closing
from typing import Self

from taskloom_core import InvalidInputError
from taskloom_core.automation import chores, project_file
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine
from taskloom_core.store.sweeper import Sweeper
from taskloom_workers.supervisor.child_handle import Options
from taskloom_workers.supervisor.moved_checkout import Whereabouts
from taskloom_workers.supervisor.supervisor import Supervisor

MCP_PATIENCE = 3.0


class Pool:
    """Entering returns once every worker takes tasks. Leaving gives back whatever is still running."""

    def __init__(
        self,
        settings: Settings,
        processes: int,
        slots: int,
        mcp_patience: float | None = MCP_PATIENCE,
        *,
        refuses_rivals: bool = False,
    ) -> None:
        if not settings.has_handlers:
            raise InvalidInputError("There are no handlers to run. Pass --handlers, or set some up in taskloom.toml.")
        self._resources = ExitStack()
        server = Server.open(settings)
        self._resources.callback(server.close)
        project_file.store(Engine(server, settings.workspace, place=Place.of(settings)), settings)
        whereabouts = self._resources.enter_context(closing(Whereabouts(settings)))
        sweeper = self._resources.enter_context(Sweeper(Engine(server, settings.workspace), chores.do))
        engine = Engine(server, settings.workspace, patience=0, place=Place.of(settings))
        options = Options(slots, mcp_patience, whereabouts.identity, refuses_rivals=refuses_rivals)
        self._supervisors = [Supervisor(engine, settings, options, sweeper) for _ in range(processes)]
        self._threads = [threading.Thread(target=self._run, args=[one], daemon=True) for one in self._supervisors]
        self._error: BaseException | None = None
        self._first_asked: float | None = None

    def _run(self, supervisor: Supervisor) -> None:
        try:
            supervisor.run()
        except BaseException as error:
            self._error = error
            self.shut_down()
        finally:
            supervisor.started.set()

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        try:
            for supervisor in self._supervisors:
                supervisor.started.wait()
            self.check()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.shut_down(cold=True)
        for thread in self._threads:
            thread.join()
        self._resources.close()

    def shut_down(self, *, cold: bool = False) -> None:
        """Safe to call from a signal handler."""
        for supervisor in self._supervisors:
            supervisor.hear("shutdown", cold)

    def ask_to_stop(self, grace: float | None = None) -> None:
        """What a signal means. The first is warm, for up to `grace` seconds, and the second is cold.

        As in RQ, two within a second are one, since a wrapper often passes on what the terminal also sent.
        """
        if self._first_asked is None:
            self._first_asked = time.monotonic()
            if grace is not None:
                timer = threading.Timer(grace, self.shut_down, kwargs={"cold": True})
                timer.daemon = True
                timer.start()
        self.shut_down(cold=time.monotonic() - self._first_asked >= 1)

    def check(self) -> None:
        """Raise whatever has stopped a worker."""
        if self._error:
            raise self._error

    def join(self, seconds: float | None = None) -> bool:
        """Whether every worker has stopped."""
        for thread in self._threads:
            thread.join(seconds)
        self.check()
        return not any(thread.is_alive() for thread in self._threads)
