"""The library, for asyncio."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from taskloom_core.client import Orchestrator
from taskloom_core.memory.operations import MemoryOperations
from taskloom_core.operations import Operations
from taskloom_core.store import async_connection
from taskloom_core.store.async_engine import AsyncEngine, awaitable


class AsyncMemories:
    def __init__(self, engine: AsyncEngine) -> None:
        self.engine, self.operations = engine, MemoryOperations(engine.store)

    add = awaitable(MemoryOperations.add)
    update = awaitable(MemoryOperations.update)
    delete = awaitable(MemoryOperations.delete)
    get = awaitable(MemoryOperations.get)
    existing = awaitable(MemoryOperations.existing)
    links = awaitable(MemoryOperations.links)
    count = awaitable(MemoryOperations.count)
    page = awaitable(MemoryOperations.page)
    build_index = awaitable(MemoryOperations.build_index)
    best_matches = awaitable(MemoryOperations.best_matches)
    search = awaitable(MemoryOperations.search)


class AsyncOrchestrator:
    """As `Orchestrator`, for the tasks of one event loop. Each method is described in `Operations`."""

    def __init__(self, engine: AsyncEngine, user: str) -> None:
        self.engine, self.workspace, self.user = engine, engine.store.workspace, user
        self.operations = Operations(engine.store, user)
        self.memories = AsyncMemories(engine)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, url: str | None = None, *, workspace: str | None = None, user: str | None = None
    ) -> AsyncIterator[Self]:
        """As `Orchestrator.connect`, for `async with`."""
        # Reading the settings runs git, and opening the store may start the embedded server.
        opened = await asyncio.to_thread(Orchestrator.connect, url, workspace=workspace, user=user)
        engine = AsyncEngine(opened.engine, async_connection.client(opened.engine.server))
        try:
            yield cls(engine, opened.user)
        finally:
            await engine.close()

    submit = awaitable(Operations.submit)
    add = awaitable(Operations.add)
    add_subtasks = awaitable(Operations.add_subtasks)
    get = awaitable(Operations.get)
    results = awaitable(Operations.results)
    result_beginning = awaitable(Operations.result_beginning)
    result_part = awaitable(Operations.result_part)
    fill_params = awaitable(Operations.fill_params)
    rows = awaitable(Operations.rows)
    list = awaitable(Operations.list)
    cards = awaitable(Operations.cards)
    failures = awaitable(Operations.failures)
    ready = awaitable(Operations.ready)
    status = awaitable(Operations.status)
    progress = awaitable(Operations.progress)
    graph = awaitable(Operations.graph)
    digest = awaitable(Operations.digest)
    overview = awaitable(Operations.overview)
    handlers = awaitable(Operations.handlers)
    workers = awaitable(Operations.workers)
    is_offered = awaitable(Operations.is_offered)
    why_unserved = awaitable(Operations.why_unserved)
    wait = awaitable(Operations.wait)
    update = awaitable(Operations.update)
    set_state = awaitable(Operations.set_state)
    start = awaitable(Operations.start)
    complete = awaitable(Operations.complete)
    fail = awaitable(Operations.fail)
    cancel = awaitable(Operations.cancel)
    retry = awaitable(Operations.retry)
    verify = awaitable(Operations.verify)
    reset = awaitable(Operations.reset)
    delete = awaitable(Operations.delete)
    claim = awaitable(Operations.claim)
    resume = awaitable(Operations.resume)
    upgrade_notice = awaitable(Operations.upgrade_notice)
    with_ids = awaitable(Operations.with_ids)
    errors = awaitable(Operations.errors)
    results_that_fit = awaitable(Operations.results_that_fit)
    skip = awaitable(Operations.skip)
    ask = awaitable(Operations.ask)
    answer = awaitable(Operations.answer)
    inbox = awaitable(Operations.inbox)
    signal = awaitable(Operations.signal)
    set_schedule = awaitable(Operations.set_schedule)
    schedules = awaitable(Operations.schedules)
    delete_schedule = awaitable(Operations.delete_schedule)
    run_schedule = awaitable(Operations.run_schedule)
    results_within = awaitable(Operations.results_within)
