"""The order of a migration.

The field `migrating` in a workspace's `meta` names the stage that is under way, and the engine serves nobody while it
is there. Every stage can be run again from its start, and its writes are refused once it is over. So any process may
be killed at any point, and any number may migrate at once.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from taskloom_core.store import rq_prefix
from taskloom_core.store.connection import Server
from taskloom_core.store.embedded import old_data_copy
from taskloom_core.store.migrations import private_spaces, records, sessions, state_index, suspended_operations, tickets
from taskloom_core.store.migrations.raw_workspace import OvertakenError, RawWorkspace

T = TypeVar("T")
log = logging.getLogger("taskloom.store")

FORMAT = 2
_STAGES: dict[str, Callable[[RawWorkspace], None]] = {
    # Older processes can write to a private space until it has been moved, so those go first.
    "private spaces": private_spaces.move,
    "records": records.convert,
    "index": state_index.merge_lanes,
    "sessions": sessions.list_held_tasks,
    "held sets": sessions.remove_held_sets,
    "tickets": tickets.rename_function,
    "registries": tickets.rescore,
}


class Engine(Protocol):
    """What a migration needs of the engine, which imports this package."""

    @property
    def server(self) -> Server: ...

    @property
    def workspace(self) -> str: ...

    def persist(self, action: Callable[..., T], *arguments: object) -> T: ...


def run(engine: Engine) -> bool:
    """Migrate the workspace if it needs that. Returns whether an operation was dropped, which calls for a repair."""
    return engine.persist(_run, engine.server, engine.workspace)


def _run(server: Server, name: str) -> bool:
    # A scan's cursor means nothing to a restarted Redis. The pool would reconnect unseen, but one connection fails.
    with server.redis.client() as connection:  # type: ignore[no-untyped-call]
        needs_repair = False
        while True:
            workspace = RawWorkspace(connection, name)
            stored, stage, dropped = connection.hmget(workspace.meta, "format", "migrating", "dropped_operation")
            needs_repair |= bool(dropped)
            if int(stored or 0) > FORMAT or not (stage or stored == b"1" or private_spaces.are_waiting(workspace)):
                return needs_repair
            with suppress(OvertakenError):
                if stage:
                    _run_stage(workspace, stage.decode())
                    continue
                old_data_copy.keep(server.redis)
                if int(stored or 0) == FORMAT:
                    private_spaces.move(workspace)
                else:  # format 1 recorded no format for a workspace that had only private spaces
                    _begin(workspace.expecting(workspace.meta, format=stored))


def _begin(workspace: RawWorkspace) -> None:
    """Shut older processes out, at a moment when none of their operations is half done."""
    meta = workspace.meta
    workspace.write(("HSETNX", meta, "rq_prefix", rq_prefix.of(workspace.redis, workspace.name)))
    suspended_operations.finish(workspace)
    workspace.expecting(meta, operation=None).write(("HSET", meta, "format", FORMAT, "migrating", next(iter(_STAGES))))
    log.info('Moving workspace "%s" to format %d, which older versions of Taskloom refuse.', workspace.name, FORMAT)


def _run_stage(workspace: RawWorkspace, stage: str) -> None:
    meta, names = workspace.meta, list(_STAGES)
    workspace = workspace.expecting(meta, format=FORMAT, migrating=stage)
    _STAGES[stage](workspace)
    if later := names[names.index(stage) + 1 :]:
        workspace.write(("HSET", meta, "migrating", later[0]))
    else:
        workspace.write(("HDEL", meta, "migrating", "dropped_operation"))
