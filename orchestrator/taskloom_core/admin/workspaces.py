"""What the workspaces of a server hold."""

from typing import NamedTuple

from taskloom_core.model.field_types import CLOSED_STATES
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


def _sibling(store: Store, workspace: str) -> Store:
    return Store(store.server, workspace, store.patience, store.place)


def _left_behind(store: Store, workspace: str) -> Steps[str | None]:
    """A pull, or a change of branch, can bring or take away the file that names the workspace."""
    other = _sibling(store, workspace)
    if not (
        yield from store.ask(lambda client: client.hexists(other.prefix + "checkouts", store.place.checkout_id or ""))
    ):
        return None
    counts = yield from other.read("counts", {})
    if not (unfinished := sum(count for state, count in counts.items() if state not in CLOSED_STATES)):
        return None
    return (
        f'This checkout now uses the workspace "{store.workspace}", and "{workspace}", which it used before, has '
        f"{unfinished} unfinished task{'s' * (unfinished > 1)}. To finish, export or delete them, pass "
        f"--workspace {workspace}, or set TASKLOOM_WORKSPACE."
    )


@Runnable
def upgrade_notice(store: Store) -> Steps[str | None]:
    """What to tell someone whose earlier work may be in another workspace than the one in use."""
    if (own := store.place.own_workspace) and own != store.workspace:
        return (yield from _left_behind(store, own))
    if not is_repositorys_own(store.workspace) or not (yield from is_empty.steps(store)):
        return None
    for workspace in sorted((yield from with_engine(Engine.workspaces))) if own else ():
        if workspace != DEFAULT_WORKSPACE and (notice := (yield from _left_behind(store, workspace))):
            return notice
    if (yield from is_empty.steps(_sibling(store, DEFAULT_WORKSPACE))):
        return None
    return (
        f'This repository\'s own workspace, "{store.workspace}", is empty, and the workspace "{DEFAULT_WORKSPACE}" is '
        f'not. If that is this project\'s work, set workspace = "{DEFAULT_WORKSPACE}" in its {FILE_NAME}, or set '
        f"TASKLOOM_WORKSPACE={DEFAULT_WORKSPACE}, and restart its MCP clients."
    )
