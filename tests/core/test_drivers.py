"""The blocking library and the asyncio one run the same operations, so they pass the same cases."""

import asyncio
import inspect
import shutil
from contextlib import asynccontextmanager

import pytest
import redis
from redis.asyncio import Redis as AsyncRedis

from support.servers import RedisServer
from support.store import job, plan, problems
from taskloom import BlockedError, InvalidInputError, NotFoundError, Orchestrator, ResultOf, UnavailableError
from taskloom_core.async_client import AsyncMemories, AsyncOrchestrator
from taskloom_core.memory.operations import MemoryOperations
from taskloom_core.memory.store import Memories
from taskloom_core.operations import Operations
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_core.store.embedded import embedded_server

pytestmark = pytest.mark.anyio


class OnThreads:
    """Lets a case await the blocking library."""

    def __init__(self, library):
        self._library = library

    def __getattr__(self, name):
        found = getattr(self._library, name)
        if name == "memories":
            return OnThreads(found)
        return (lambda *args, **options: asyncio.to_thread(found, *args, **options)) if callable(found) else found


@asynccontextmanager
async def connect_blocking(url=None):
    with Orchestrator.connect(url) as connected:
        yield OnThreads(connected)


@pytest.fixture(params=[connect_blocking, AsyncOrchestrator.connect], ids=["blocking", "asyncio"])
def connect(request):
    return request.param


@pytest.fixture
async def library(connect, tasks):
    async with connect() as connected:
        yield connected


@pytest.mark.parametrize(
    ("operations", "blocking", "awaited"),
    [(Operations, Orchestrator, AsyncOrchestrator), (MemoryOperations, Memories, AsyncMemories)],
)
def test_both_libraries_offer_every_operation(operations, blocking, awaited):
    written = {name: function for name, function in vars(operations).items() if not name.startswith("_")}
    for offered in (blocking, awaited):
        assert {name: inspect.unwrap(getattr(offered, name)) for name in written} == written
    assert all(inspect.iscoroutinefunction(getattr(awaited, name)) for name in written)


@pytest.mark.parametrize("in_many_steps", [False, True])
async def test_a_plan_is_worked_from_start_to_end(library, tasks, in_many_steps):
    if in_many_steps:
        tasks.engine.redis.hset(tasks.engine.prefix + "meta", "budget", 1)
    uses_first = {"dependencies": [0], "executionConfig": {"params": {"n": ResultOf(0, "n")}}}
    group = await library.submit(plan([], uses_first | {"verificationMethod": "look"}, groupId="g"))
    first, second = group.task_ids
    with pytest.raises(BlockedError):
        await library.start(second)
    [claim] = await library.claim()
    assert [held.claim_token for held in (await library.resume()).claims] == [claim.claim_token]
    await library.complete(first, {"n": 7}, token=claim.claim_token)
    assert [row.id for row in (await library.ready()).tasks] == [second]
    [claim] = await library.claim()
    assert (claim.execution_config.params, claim.dependency_results) == ({"n": 7}, {first: {"n": 7}})
    await library.fail(second, "no", token=claim.claim_token)
    assert [row.id for row in (await library.failures(5)).tasks] == [second]
    await library.retry(second)
    await library.complete(second, 2)
    await library.verify(second)
    assert (await library.wait("g", 10)).main_task.result == [{"n": 7}, 2]
    assert (await library.result_part(group.main_task_id, 1, 100)).text == '{"n":7},2]'
    assert [row.id for row in await library.graph("g")] == [group.main_task_id, first, second]
    assert (await library.reset(first, dependents=True)).count >= 2
    await library.delete(group.main_task_id, force=True)
    with pytest.raises(NotFoundError):
        await library.get(first)
    with pytest.raises(InvalidInputError):
        await library.get("first")


async def test_a_plan_too_large_for_one_call_is_stored_and_its_handlers_are_listed(library):
    group = await library.submit(plan(*[job("work") | {"description": "x" * 9_000}] * 100))
    assert (len(group.task_ids), len(group.warnings)) == (100, 1)
    assert [(one.name, one.waiting) for one in await library.handlers()] == [("work", 100)]
    assert (await library.workers(), await library.is_offered("work")) == ([], False)


async def test_memories_are_kept_linked_and_found(library, monkeypatch):
    monkeypatch.setattr("taskloom_core.memory.search.has_model", lambda: False)
    kept = await library.memories.add("Deploys need a ticket", tags=["ops"])
    other = await library.memories.add("Lunch is at noon")
    assert await library.memories.search("deploying") == [kept]
    await library.add("Deploy", memories=[kept.id])
    assert (await library.claim())[0].memories == [kept]
    await library.memories.delete(kept.id)
    assert await library.memories.page() == ([other], None)


async def test_waits_end_when_something_happens_or_the_time_is_up(library, server):
    group = await library.submit(plan([], [0]))
    first, second = group.task_ids
    await library.start(first)
    assert await library.claim(wait=0.01) == []
    assert (await library.wait([first], 0.01)).outcome == "running"
    waits = asyncio.gather(library.claim(wait=60), library.wait([first], 60))
    async with asyncio.timeout(10):
        while server.client.info("clients")["blocked_clients"] < 2:
            await asyncio.sleep(0.005)
    await library.complete(first)
    [claim], status = await waits
    assert (claim.id, status.outcome) == (second, "completed")


async def test_the_library_is_loaded_again_and_a_lost_reply_repeats_nothing(library, server, monkeypatch):
    server.client.function_flush()
    await library.add("first")
    lost, execute, execute_async = [], Server.execute, AsyncRedis.execute_command

    def lose_once(reply):
        if not lost:
            lost.append(reply)
            raise redis.ConnectionError("reset by peer")
        return reply

    async def flaky_async(*args, **options):
        return lose_once(await execute_async(*args, **options))

    monkeypatch.setattr(Server, "execute", lambda *args: lose_once(execute(*args)))
    monkeypatch.setattr(AsyncRedis, "execute_command", flaky_async)
    await library.add("second")
    assert lost
    assert [row.title for row in (await library.list()).tasks] == ["first", "second"]


async def test_a_call_outlasts_a_restart_and_reports_a_longer_outage(connect, tmp_path):
    with RedisServer(tmp_path / "redis", "--appendfsync", "always") as own:
        async with connect(own.url) as library:
            task = await library.add("kept")
            own.kill()
            found, _ = await asyncio.gather(library.get(task.id), asyncio.to_thread(own.start))
            assert found.title == "kept"
            own.kill()
            library.engine.store.patience = 0
            with pytest.raises(UnavailableError):
                await library.get(task.id)


async def test_the_embedded_server_is_started_again_but_takes_no_write_once_its_files_are_gone(connect):
    directory = Settings.load().data_directory
    try:
        async with connect() as library:
            task = await library.add("kept")
            embedded_server.stop(directory)
            assert (await library.get(task.id)).title == "kept"
            library.engine.store.patience = 0
            shutil.move(embedded_server.location(directory), directory / "elsewhere")
            with pytest.raises(UnavailableError, match="missing or being restored"):
                await library.add("lost")
    finally:
        embedded_server.stop(directory)


async def test_a_cancelled_submission_leaves_nothing_staged(tasks, server, monkeypatch):
    execute, is_staged = AsyncRedis.execute_command, asyncio.Event()

    async def hang_once_staged(client, *command):
        reply = await execute(client, *command)
        if "stage" in command:
            is_staged.set()
            await asyncio.Future()
        return reply

    tasks.add("so that the library is loaded")
    monkeypatch.setattr(AsyncRedis, "execute_command", hang_once_staged)
    async with AsyncOrchestrator.connect() as library:
        submitting = asyncio.create_task(library.submit(plan(*[{"description": "x" * 9_000}] * 100)))
        await is_staged.wait()
        assert server.client.keys("*:stage:*")
        submitting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await submitting
    assert (server.client.keys("*:stage:*"), problems(tasks)) == ([], [])
