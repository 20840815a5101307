"""What the workspaces of a server hold."""

from typing import NamedTuple

from taskloom_core.projects.discovery import DEFAULT_WORKSPACE, FILE_NAME, is_repositorys_own
from taskloom_core.store.engine import Engine, Runnable, with_engine
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps
from taskloom_core.todos import private_store


class Contents(NamedTuple):
    tasks: int
    memories: int
    private_items: int


def _count(store: Store, table: str) -> Steps[int]:
    return store.ask(lambda client: client.hlen(store.prefix + table))


@Runnable
def contents(store: Store) -> Steps[Contents]:
    private_items = yield from with_engine(lambda engine: private_store.count_items(_beside(engine, store.workspace)))
    return Contents((yield from _count(store, "tasks")), (yield from _count(store, "memories")), private_items)


@Runnable
def is_empty(store: Store) -> Steps[bool]:
    """Whether it holds nobody's work. Gateways and workers leave other keys in it merely by starting."""
    return not (yield from _count(store, "tasks")) and not any((yield from contents.steps(store)))


def _beside(engine: Engine, workspace: str) -> Engine:
    return Engine(engine.server, workspace, patience=engine.patience)


def every(engine: Engine) -> dict[str, Contents]:
    """Each workspace that has been written to, and the engine's own."""
    names = sorted({*engine.workspaces(), engine.workspace})
    return {name: contents(_beside(engine, name)) for name in names}


@Runnable
def upgrade_notice(store: Store) -> Steps[str | None]:
    """What to tell someone whose repository's own workspace is empty, while `default` may hold their earlier work."""
    if not is_repositorys_own(store.workspace) or not (yield from is_empty.steps(store)):
        return None
    if (yield from is_empty.steps(Store(store.server, DEFAULT_WORKSPACE, store.patience, store.place))):
        return None
    return (
        f'This repository\'s own workspace, "{store.workspace}", is empty, and the workspace "{DEFAULT_WORKSPACE}" is '
        f'not. If that is this project\'s work, set workspace = "{DEFAULT_WORKSPACE}" in its {FILE_NAME}, or set '
        f"TASKLOOM_WORKSPACE={DEFAULT_WORKSPACE}, and restart its MCP clients."
    )
