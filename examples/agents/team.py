"""Three agents share one plan over MCP. Each has its own gateway, and `claimTasks` gives no task to two.

Run it with `python team.py`. A real agent would call a model where `do` is.
"""

import asyncio
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters

GATEWAY = StdioServerParameters(command=sys.executable, args=["-m", "taskloom", "mcp"], env=dict(os.environ))
TOPICS = ["Redis", "RQ", "MCP", "Lua"]
PLAN = {
    "mainTask": {"title": "Write a briefing"},
    "subtasks": [
        *({"title": f"Research {topic}", "executionConfig": {"toolsRequired": ["search"]}} for topic in TOPICS),
        {"title": "Write it up", "dependencies": [0, 1, 2, 3], "executionConfig": {"toolsRequired": ["editor"]}},
    ],
}


async def call(client: Client, tool: str, **arguments: Any) -> Any:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.structured_content)
    return result.structured_content


def do(task: dict[str, Any]) -> str:
    notes = task.get("dependencyResults")
    return "; ".join(notes.values()) if notes else task["title"].replace("Research", "Notes on")


async def agent(name: str, tools: list[str], group_id: str) -> None:
    async with Client(GATEWAY) as client:
        while True:
            reply = await call(client, "claimTasks", agent=name, tools=tools, groupId=group_id, waitSeconds=1)
            for task in reply["tasks"]:
                print(f"{name}: {task['title']}")
                claim = {"todoId": task["id"], "claimToken": task["claimToken"]}
                await call(client, "updateExecutionStatus", **claim, state="completed", result=do(task))
            if reply.get("outcome") not in (None, "running", "waiting"):
                return


async def main() -> None:
    async with Client(GATEWAY) as lead:
        group = await call(lead, "createTaskGroup", **PLAN)
        team = {"researcher-1": ["search"], "researcher-2": ["search"], "writer": ["editor"]}
        await asyncio.gather(*(agent(name, tools, group["groupId"]) for name, tools in team.items()))
        print((await call(lead, "getTodo", id=group["taskIds"][-1]))["task"]["result"])


if __name__ == "__main__":
    asyncio.run(main())
