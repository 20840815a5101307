"""What the workspaces of a server hold."""

from typing import Any, NamedTuple

from taskloom_core.projects.discovery import DEFAULT_WORKSPACE, FILE_NAME, is_repositorys_own
from taskloom_core.store.engine import Engine
from taskloom_core.todos.private_lists import Space


class Contents(NamedTuple):
    tasks: int
    memories: int
    private_items: int


def _count(engine: Engine, table: str) -> int:
    size: Any = engine.persist(engine.redis.hlen, engine.prefix + table)
    return int(size)


def contents(engine: Engine) -> Contents:
    private_items = sum(_count(space.engine, "tasks") for space in Space.every(engine))
    return Contents(_count(engine, "tasks"), _count(engine, "memories"), private_items)


def is_empty(engine: Engine) -> bool:
    """Whether it holds nobody's work. Gateways and workers leave other keys in it merely by starting."""
    return not _count(engine, "tasks") and not any(contents(engine))


def every(engine: Engine) -> dict[str, Contents]:
    """Each workspace that has been written to, and the engine's own."""
    names = sorted({*engine.workspaces(), engine.workspace})
    return {name: contents(Engine(engine.server, name, patience=engine.patience)) for name in names}


def upgrade_notice(engine: Engine) -> str | None:
    """What to tell someone whose repository's own workspace is empty, while `default` may hold their earlier work."""
    if not is_repositorys_own(engine.workspace) or not is_empty(engine):
        return None
    if is_empty(Engine(engine.server, DEFAULT_WORKSPACE, patience=engine.patience)):
        return None
    return (
        f'This repository\'s own workspace, "{engine.workspace}", is empty, and the workspace "{DEFAULT_WORKSPACE}" is '
        f'not. If that is this project\'s work, set workspace = "{DEFAULT_WORKSPACE}" in its {FILE_NAME}, or set '
        f"TASKLOOM_WORKSPACE={DEFAULT_WORKSPACE}, and restart its MCP clients."
    )
