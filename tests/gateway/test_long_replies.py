"""Whatever does not fit in a reply can still be read whole. The test client checks the size of each."""

import json
import re

import pytest
from mcp import MCPError

from support.clients import over_stdio
from support.store import plan
from taskloom_core.claiming.worker_session import Session

pytestmark = pytest.mark.anyio

WIDE = "\U0001f9f5"


async def pages(call, **arguments):
    found = [await call(**arguments)]
    while cursor := found[-1].get("nextCursor"):
        found.append(await call(**arguments, cursor=cursor))
    return found


async def test_every_handler_can_be_read_by_pages_and_a_huge_one_in_parts(tasks):
    descriptions = {f"tool{number:04}": {"description": "d" * 100} for number in range(2_000)}
    descriptions["huge"] = {"parameters": {"properties": {f"p{number}": {"title": WIDE} for number in range(3_000)}}}
    Session(tasks.engine, "worker", ()).enlist({name: json.dumps(one) for name, one in descriptions.items()}, {})
    tasks.submit(plan(*({"executionConfig": {"handler": name}} for name in descriptions)))
    async with over_stdio() as agent:
        listed = [handler for page in await pages(agent.listHandlers) for handler in page["handlers"]]
        assert [handler["name"] for handler in listed] == sorted(descriptions)
        assert {handler["description"] for handler in listed[1:]} == {"d" * 100}
        assert listed[0]["cut"] == "read it with listHandlers handler=huge"
        text, part = "", {"nextOffset": 0}
        while "nextOffset" in part:
            part = await agent.listHandlers(handler="huge", offset=part["nextOffset"])
            text += part["text"]
        assert json.loads(text)["parameters"] == descriptions["huge"]["parameters"]


async def test_cursors_stay_right_when_the_rest_of_a_reply_is_long_too(tasks):
    content = '\x01"' * 9_000 + WIDE * 9_000
    tasks.memories.add(content, WIDE * 4_000, [f"{number}{WIDE * 100}" for number in range(30)])
    group = tasks.submit(plan(*[[]] * 60) | {"mainTask": {"title": "Main", "description": WIDE * 50_000}})
    async with over_stdio("--toolsets", "all") as agent:
        text, cursor = "", "0"
        while cursor:
            part = (await agent.memory_tool(operation="read", id="m1", cursor=cursor))["memory"]["content"]
            part, _, marker = part.partition("... [cut")
            text, cursor = text + part, "".join(re.findall(r"cursor=(\d+)", marker))
        assert text == content

        status = await pages(agent.getTaskGroupStatus, groupId=group.group_id)
        assert [len(page["tasks"]) for page in status] == [50, 10]
        assert "getTodo id=t1 field=description" in status[0]["mainTask"]["description"]
        assert json.loads(await agent.read("todo://item/t1"))["task"]["title"] == "Main"

        await agent.TODO(action="write", todos=[{"content": f"{number} {'x' * 200}"} for number in range(300)])
        assert sum(len(page["todos"]) for page in await pages(agent.TODO, action="list", limit=1_000)) == 300
        assert "[cut from" in await agent.read("todo://current")
        with pytest.raises(MCPError, match="goal is over"):
            await agent.client.get_prompt("plan_goal", {"goal": "x" * 40_000})
