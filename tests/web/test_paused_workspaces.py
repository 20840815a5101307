"""One workspace's wide operation holds up nobody else on its gateway."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from support.clients import over_http, token_for
from support.programs import gateway
from support.store import job, plan
from support.waiting import until
from taskloom import Orchestrator

pytestmark = pytest.mark.anyio


@contextmanager
def paused(workspace):
    """A reset that lasts as long as the block, since it is told that there are a billion pages of subtasks."""
    with Orchestrator.connect(workspace=workspace) as tasks, ThreadPoolExecutor(1) as thread:
        main = tasks.submit(plan([])).main_task_id[1:]
        redis, prefix = tasks.engine.redis, tasks.engine.prefix
        children = redis.hget(prefix + "children", main)
        redis.hset(prefix + "children", main, b"999999999" + children[1:])
        try:
            reset = thread.submit(tasks.reset, main)
            until(lambda: redis.hexists(prefix + "meta", "operation"))
            yield
        finally:
            redis.hset(prefix + "children", main, children)
        reset.result()


async def test_others_are_served_however_many_calls_wait_on_a_paused_workspace(tasks):
    def get(path, workspace):
        return web.get(path, headers={"authorization": f"Bearer {tokens[workspace]}"})

    tokens = {name: token_for(tasks, "admin", workspace=name) for name in ("default", "open", "unopened", "fresh")}
    limits = httpx2.Limits(max_connections=None)
    with gateway() as served:
        async with (
            httpx2.AsyncClient(base_url=served.url, timeout=60, limits=limits) as web,
            over_http(served.url, tokens["open"]) as stuck,
            over_http(served.url, tokens["default"]) as agent,
        ):
            group = await stuck.createTaskGroup(**plan(job("absent")))
            held = [asyncio.create_task(stuck.claimTasks(groupId=group["groupId"], waitSeconds=3))]
            await stuck.listTodos()
            with paused("open"), paused("unopened"):
                held += [asyncio.create_task(get("/api/groups", name)) for name in ("open", "unopened") * 45]
                async with asyncio.timeout(40):
                    waiting = asyncio.create_task(agent.claimTasks(waitSeconds=30))
                    assert (await get("/api/groups", "fresh")).json()["groups"] == []
                    await agent.createTodo(title="Goes on")
                    assert (await waiting)["tasks"][0]["title"] == "Goes on"
                    assert (await web.get("/healthz")).text == "ok\n"
                    figures = (await get("/metrics", "default")).text
                assert 'taskloom_tasks{state="running",workspace="default"} 1.0' in figures
                assert 'taskloom_workspace_paused{workspace="open"} 1.0' in figures
                assert not any(call.done() for call in held[1:])
            assert all(page.is_success for page in (await asyncio.gather(*held))[1:])


def test_a_gateway_starts_while_its_own_workspace_is_paused(server):
    with paused("default"), gateway() as served:
        assert httpx2.get(served.url + "/healthz", timeout=30).text == "ok\n"
