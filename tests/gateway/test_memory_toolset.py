import pytest

from support.clients import over_http, over_stdio, token_for
from support.programs import gateway

pytestmark = pytest.mark.anyio


def ids(items):
    return [item["id"] for item in items]


async def test_an_agent_keeps_a_project_in_memories_and_tasks(tasks):
    async with over_stdio("--toolsets", "tasks,memory") as agent:
        kept = (
            await agent.memory_tool(operation="create", content="We chose Postgres.", summary="Database", tags=["db"])
        )["memory"]
        assert (kept["id"], kept["metadata"]["tags"]) == ("m1", ["db"])
        assert "no memory m7" in await agent.refused("task_tool", operation="create", title="x", linked_memories=[7])
        await agent.task_tool(operation="create", title="Design the schema", priority="high", due_date="2020-01-31")
        await agent.task_tool(operation="create", title="Write migrations", depends_on=[1], linked_memories=["m1"])
        assert "waits for t1" in await agent.refused(
            "task_tool", operation="update", id=2, status="in_progress", title="x"
        )
        assert "waits for t1" in await agent.refused(
            "task_tool", operation="create", title="x", depends_on=[1], status="completed"
        )
        for note in ("Started", "Half way"):
            task = (await agent.task_tool(operation="update", id=1, status="in_progress", progress_note=note))["task"]
        assert (task["status"], task["state"], task["progress_notes"][1][-11:]) == (
            "in_progress",
            "running",
            "Z: Half way",
        )
        overview = await agent.overview()
        assert overview["counts"] == {"todo": 1, "in_progress": 1, "completed": 0, "cancelled": 0, "memories": 1}
        assert [ids(overview[name]) for name in ("in_progress", "blocked", "overdue", "recent_memories")] == [
            ["t1"],
            ["t2"],
            ["t1"],
            ["m1"],
        ]
        assert ids((await agent.task_tool(operation="list", priority="high"))["tasks"]) == ["t1"]
        assert ids((await agent.task_tool(operation="list", status="todo"))["tasks"]) == ["t2"]
        assert ids((await agent.task_tool(operation="search", query="MIGRATION"))["tasks"]) == ["t2"]
        await agent.task_tool(operation="update", id=1, status="completed")
        assert (await agent.overview())["overdue"] == []
        assert (await agent.claimTasks())["tasks"][0]["memories"] == [kept]

        long = "word \U0001f9f5 " * 14_000
        assert (await agent.memory_tool(operation="update", id=1, content=long))["memory"]["summary"] == "Database"
        text, cursor = "", "0"
        while cursor:
            part = (await agent.memory_tool(operation="read", id="m1", cursor=cursor))["memory"]["content"]
            part, _, marker = part.partition("... [cut")
            text, cursor = text + part, marker.rpartition("=")[2].rstrip("]")
        assert text == long


async def test_a_memory_written_through_one_gateway_is_found_through_another_at_once(tasks):
    async def found(query):
        return ids((await reader.memory_tool(operation="search", query=query))["memories"])

    with gateway("--toolsets", "memory") as one, gateway("--toolsets", "memory") as two:
        async with (
            over_http(one.url, token_for(tasks)) as writer,
            over_http(two.url, token_for(tasks, "read")) as reader,
        ):
            assert await found("kiwi") == []
            await writer.memory_tool(operation="create", content="kiwi")
            assert await found("kiwi") == ["m1"]
            await writer.memory_tool(operation="update", id="m1", content="The invoice is overdue in March")
            assert (await found("kiwi"), await found("invoices")) == ([], ["m1"])
            assert "can only read" in await reader.refused("memory_tool", operation="delete", id="m1")
            await writer.memory_tool(operation="delete", id="m1")
            assert await found("invoices") == []
