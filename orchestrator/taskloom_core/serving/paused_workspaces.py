"""Engines for a process that serves many workspaces, any of which may be paused by a wide operation.

A call that meets such an operation helps to finish it, a step at a time, and each step holds Redis.
"""

import threading
from contextlib import nullcontext

from taskloom_core.projects.places import Place
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine
from taskloom_core.store.protocol import advances_operation
from taskloom_core.store.steps import Command


class TurnTakingEngine(Engine):
    """However many of its calls are held up, other workspaces' calls queue in Redis behind only one step."""

    def __init__(self, server: Server, workspace: str, place: Place) -> None:
        super().__init__(server, workspace, place=place)
        self._turn = threading.Lock()

    def run_lua(self, command: Command) -> bytes:
        with self._turn if advances_operation(command) else nullcontext():
            return super().run_lua(command)


class PausedError(Exception):
    pass


class HurriedEngine(Engine):
    """Helps with a few steps in all, which sees a short operation out, and then raises `PausedError`."""

    def __init__(self, server: Server, workspace: str) -> None:
        super().__init__(server, workspace, patience=0)
        self._steps_left = 10

    def run_lua(self, command: Command) -> bytes:
        if advances_operation(command):
            if not self._steps_left:
                raise PausedError
            self._steps_left -= 1
        return super().run_lua(command)

    def migrate(self) -> bool:
        """That would lock out the older version that uses the workspace, which a mere look must not do."""
        raise PausedError
