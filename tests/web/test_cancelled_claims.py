"""A claimTasks that its client gives up on leaves no task leased."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest

from support.clients import over_http, over_stdio, token_for
from support.programs import TASKLOOM, gateway
from support.waiting import until

pytestmark = pytest.mark.anyio

# These make a claim's command large enough to tell from all others, among those that Redis is holding.
TOOLS = [f"{number:0100}" for number in range(500)]


def claiming(request_id, **arguments):
    params = {"name": "claimTasks", "arguments": arguments}
    return {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}


def cancelling(request_id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


@asynccontextmanager
async def sent(served, token, message, session="mine"):
    """A handshake client's request, whose connection closes with the block."""
    headers = {"accept": "application/json, text/event-stream", "authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(timeout=30, verify=False, headers=headers | {"mcp-session-id": session}) as http,
        http.stream("POST", f"{served.url}/mcp", json=message) as response,
    ):
        yield response


async def reply_of(response):
    [data] = [line async for line in response.aiter_lines() if line.startswith("data:")]
    return json.loads(data[5:])["result"]["structuredContent"]


@contextmanager
def writes_held(server):
    """A claim that starts within the block is made only after it."""
    server.client.client_pause(20_000, all=False)
    try:
        yield
    finally:
        server.client.client_unpause()


async def claim_is_held(server):
    await asyncio.to_thread(until, lambda: any(int(one["argv-mem"]) > 50_000 for one in server.client.client_list()))


async def is_given_back(tasks, task_id):
    await asyncio.to_thread(until, lambda: tasks.get(task_id).history)
    task = tasks.get(task_id)
    tasks.delete(task_id)
    return (task.state, [attempt.outcome for attempt in task.history]) == ("ready", ["released"])


async def cancel_in_flight(agent, server):
    with writes_held(server):
        call = asyncio.create_task(agent.claimTasks(tools=TOOLS))
        await claim_is_held(server)
        call.cancel()
        await asyncio.wait([call])
        await agent.client.list_prompts()


async def test_over_http_only_its_own_client_cancels_a_claim_through_any_gateway(tasks, server):
    ada, bob = token_for(tasks), token_for(tasks, user="bob")
    with gateway() as one, gateway() as two:

        async def cancel(request_id, token=ada, session="mine"):
            async with sent(two, token, cancelling(request_id), session) as response:
                assert response.status_code == 202

        async with sent(one, ada, claiming(1, waitSeconds=50)) as waiting:
            await cancel(1, bob)
            await cancel(1, session="another")
            await cancel(2)
            task = tasks.add("for the one who waits")
            assert [claim["id"] for claim in (await reply_of(waiting))["tasks"]] == [task.id]

        async with sent(one, ada, claiming(3, waitSeconds=50)) as waiting:
            await cancel(3)
            assert await reply_of(waiting) == {"error": "The call was cancelled."}

        task = tasks.add("claimed by a request that its cancellation overtook")
        async with sent(one, ada, claiming(2)) as overtaken:
            assert "cancelled" in (await reply_of(overtaken))["error"]
        assert await is_given_back(tasks, task.id)

        task = tasks.add("claimed as the connection drops")
        with writes_held(server):
            async with sent(one, ada, claiming(4, tools=TOOLS)):
                await claim_is_held(server)
            async with sent(one, ada, {"jsonrpc": "2.0", "id": 5, "method": "ping"}) as later:
                await later.aread()
        assert await is_given_back(tasks, task.id)

        async with over_http(one.url, ada) as agent:
            task = tasks.add("claimed as a stateless client gives up")
            await cancel_in_flight(agent, server)
            assert await is_given_back(tasks, task.id)

        async with over_http(one.url, ada, mode="legacy") as agent:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(agent.claimTasks(agent="gone", waitSeconds=50), 0.5)
            await asyncio.to_thread(until, lambda: len(server.client.keys("*:cancelled:*")) == 5)
            task = tasks.add("for the next to ask")
            assert [claim["id"] for claim in (await agent.claimTasks(waitSeconds=20))["tasks"]] == [task.id]
        assert "Traceback" not in one.log.read_text() + two.log.read_text()


async def test_over_stdio_a_claim_made_as_the_call_is_cancelled_is_given_back(tasks, server):
    task = tasks.add("wanted")
    async with over_stdio(mode="legacy") as agent:
        await cancel_in_flight(agent, server)
        assert await is_given_back(tasks, task.id)


async def test_over_stdio_a_claim_made_as_the_client_leaves_is_given_back(tasks, server):
    task = tasks.add("wanted")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen([TASKLOOM, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(message):
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)

        send({"id": 1, "method": "initialize", "params": hello})
        process.stdout.readline()
        send({"method": "notifications/initialized"})
        with writes_held(server):
            send(claiming(2, tools=TOOLS))
            await claim_is_held(server)
            process.stdin.close()
            assert "Connection closed" in process.stdout.readline()
    assert await is_given_back(tasks, task.id)
