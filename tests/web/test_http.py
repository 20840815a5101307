"""MCP over HTTP, on one gateway and on two."""

import asyncio
import itertools
import json

import httpx2
import psutil
import pytest

from support.clients import over_http, token_for
from support.programs import HANDLERS, gateway, ran_once_in_order, record, stop, worker
from support.store import job, plan, random_graph
from support.waiting import until

pytestmark = pytest.mark.anyio


class Alternating(httpx2.AsyncHTTPTransport):
    """A load balancer with no affinity."""

    def __init__(self, *gateways):
        super().__init__()
        self.ports = itertools.cycle(httpx2.URL(one.url).port for one in gateways)

    async def handle_async_request(self, request):
        request.url = request.url.copy_with(port=next(self.ports))
        return await super().handle_async_request(request)


@pytest.mark.filterwarnings("ignore:resources/subscribe")
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_two_gateways_serve_one_client_with_progress_and_subscriptions(tasks, mode):
    seen, heard = [], asyncio.Queue()

    async def on_progress(done, total, _message):
        seen.append((done, total))

    with gateway("--workers", 1, "--handlers", HANDLERS) as one, gateway() as two:
        options = {"mode": mode, "message_handler": heard.put}
        async with over_http(one.url, token_for(tasks), Alternating(one, two), **options) as agent:
            group = await agent.createTaskGroup(**plan(job("step", {"i": 1}), job("flaky", {"failures": 1}), [1]))
            status = await agent.waitForTasks(groupId=group["groupId"], progress_callback=on_progress)
            assert (status["outcome"], (1, 3) in seen) == ("waiting", True)
            if mode == "legacy":
                await agent.client.subscribe_resource("todo://item/t4")
                await agent.updateTodo(id="t4", completed=True)
                while not hasattr(params := (await heard.get()).params, "uri"):
                    pass
                assert params.uri == "todo://item/t4"
            else:
                async with agent.client.listen(resource_subscriptions=["todo://item/t4"]) as events:
                    await agent.updateTodo(id="t4", completed=True)
                    assert (await anext(events)).uri == "todo://item/t4"
        assert stop(one) == stop(two) == 0
        assert "Traceback" not in one.log.read_text() + two.log.read_text()


async def test_two_gateways_and_changing_workers_finish_a_graph(tasks, monkeypatch):
    monkeypatch.setenv("STEP_SECONDS", "0.05")
    parents, graph = random_graph(600, reach=100)
    with gateway() as one, gateway() as two, worker("--processes", 2, "--concurrency", 1, count=2) as leaving:
        async with over_http(one.url, token_for(tasks), Alternating(one, two)) as agent:
            group = await agent.createTaskGroup(**graph)
            with worker("--processes", 2, "--concurrency", 2, count=2):
                until(lambda: len({pid for _, _, pid in record()}) == 4)
                assert stop(leaving) == 0
                with worker():
                    assert (await agent.waitForTasks(groupId=group["groupId"]))["outcome"] == "completed"
    assert ran_once_in_order(parents)


async def test_five_hundred_waiters_hold_no_threads_or_connections(tasks, server):
    tasks.submit(plan(job("absent"), *[[0]] * 250))
    headers = {"accept": "application/json, text/event-stream", "authorization": f"Bearer {token_for(tasks)}"}

    async def call(name, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        async with (
            httpx2.AsyncClient(timeout=90, verify=False) as http,
            http.stream("POST", f"{served.url}/mcp", json=body, headers=headers) as response,
        ):
            opened.append(name)
            [data] = [line async for line in response.aiter_lines() if line.startswith("data:")]
        return json.loads(data[5:])["result"]["structuredContent"]

    opened = []
    with gateway() as served:
        waits = asyncio.gather(*(call("waitForTasks", todoIds=["t2"]) for _ in range(250)))
        claims = asyncio.gather(*(call("claimTasks", waitSeconds=50) for _ in range(250)))
        while len(opened) < 500:
            await asyncio.sleep(0.05)
        assert (await call("getTodo", id="t2"))["task"]["title"] == "step 0"
        assert psutil.Process(served.pid).num_threads() < 40
        assert len(server.client.client_list()) < 40
        tasks.complete("t2")
        assert len({reply["tasks"][0]["id"] for reply in await claims}) == 250
        assert {reply["outcome"] for reply in await waits} == {"completed"}
