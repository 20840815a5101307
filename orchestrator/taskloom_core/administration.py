"""What the command line does to a whole workspace. Each part is imported when used, so that commands start fast."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Self

from taskloom_core.admin import workspaces
from taskloom_core.automation import project_file
from taskloom_core.client import Orchestrator
from taskloom_core.projects.places import Place
from taskloom_core.projects.settings import Settings
from taskloom_core.serving.tokens import Tokens
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import PATIENCE, Engine
from taskloom_core.todos.private_lists import Kind, Space

if TYPE_CHECKING:
    from taskloom_core.admin.checking import Checkup
    from taskloom_core.admin.transfer.records import Cargo, Report

# For each workspace that `init` has handed to a project with work in it, that project and its file.
_KEEPERS = "taskloom-projects"


class Administration:
    def __init__(self, engine: Engine) -> None:
        self._engine, self.workspace, self.tokens = engine, engine.workspace, Tokens(engine)

    @classmethod
    def of(cls, tasks: Orchestrator) -> Self:
        return cls(tasks.engine)

    @classmethod
    def on(cls, server: Server, workspace: str, patience: float = PATIENCE) -> Self:
        return cls(Engine(server, workspace, patience=patience))

    def import_cargo(self, cargo: "Cargo", *, dry_run: bool) -> "Report":
        from taskloom_core.admin.transfer import importing

        return importing.run(self._engine, cargo, dry_run=dry_run)

    def export(self, warn: Callable[[str], None]) -> Iterator[str]:
        from taskloom_core.admin.transfer import export_file

        return export_file.export(self._engine, warn)

    def prune(self, seconds: float, *, failed: bool, dry_run: bool) -> Counter[str | None]:
        from taskloom_core.admin.pruning import prune

        if (pruned := prune(self._engine, seconds, failed=failed, dry_run=dry_run)) and not dry_run:
            self._engine.server.compact()
        return pruned

    def store_automation(self, settings: Settings) -> None:
        """The schedules, hooks and retention of the project's file."""
        project_file.store(Engine(self._engine.server, self.workspace, place=Place.of(settings)), settings)

    def repair(self) -> None:
        self._engine.repair()

    def checkup(self) -> "Checkup":
        from taskloom_core.admin.checking import checkup

        return checkup(self._engine)

    def private_space(self, user: str, kind: Kind) -> Space:
        return Space(self._engine, user, kind)

    def workspaces(self) -> dict[str, workspaces.Contents]:
        return workspaces.every(self._engine)

    def is_empty(self) -> bool:
        return workspaces.is_empty(self._engine)

    def upgrade_notice(self) -> str | None:
        return workspaces.upgrade_notice(self._engine)

    def keeper(self, if_none: str) -> str:
        """The record of the project that keeps this workspace. If there is none, the given one is stored."""
        self._engine.persist(self._engine.redis.hsetnx, _KEEPERS, self.workspace, if_none)
        stored = self._engine.run(self._engine.store.ask(lambda client: client.hget(_KEEPERS, self.workspace)))
        return str(stored.decode())

    def set_keeper(self, record: str) -> None:
        self._engine.persist(self._engine.redis.hset, _KEEPERS, self.workspace, record)
