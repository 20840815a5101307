"""Gathers the handlers that the operator has set up. A task can run no other code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator import InvalidInputError
from orchestrator.settings import Settings
from workers import functions
from workers.runnable import Runnable


def any_in(settings: Settings) -> bool:
    return bool(settings.handlers or settings.commands or settings.mcp_servers)


@asynccontextmanager
async def handlers(settings: Settings) -> AsyncIterator[dict[str, Runnable]]:
    found: dict[str, Runnable] = {}
    for runnable in functions.load(settings.handlers):
        if found.setdefault(runnable.name, runnable) is not runnable:
            raise InvalidInputError(f'Two handlers are named "{runnable.name}". Rename one.')
    yield found
