"""Each MCP tool and the command line, against an empty server on the same SDK, with 100,000 tasks stored."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from typing import Any

from mcp import Client, StdioServerParameters

from benchmarks.lab import HERE, TASKLOOM, Lab, lab, plan, seconds, table

_ROUNDS = 300
_EMPTY = StdioServerParameters(command=sys.executable, args=[str(HERE / "empty_server.py")])


class _Timer:
    def __init__(self, client: Client) -> None:
        self._client, self.times = client, defaultdict[str, list[float]](list)

    async def __call__(self, tool: str, label: str = "", /, **arguments: Any) -> Any:
        began = time.perf_counter()
        result = await self._client.call_tool(tool, arguments)
        self.times[f"{tool} {label}".strip()].append(1000 * (time.perf_counter() - began))
        if result.is_error:
            raise RuntimeError(result.content)
        return result.structured_content


async def _tasks(call: _Timer) -> None:
    group = await call("createTaskGroup", **plan([[], [0], [1]]))
    (first, second, third), in_group = group["taskIds"], {"groupId": group["groupId"]}
    await call("getExecutableTasks", **in_group)
    [claim] = (await call("claimTasks", **in_group))["tasks"]
    await call("resumeWork")
    await call("setVerificationMethod", todoId=first, method="Look")
    await call("updateExecutionStatus", todoId=first, state="completed", claimToken=claim["claimToken"], result="ok")
    await call("getTodosNeedingVerification")
    await call("updateVerificationStatus", todoId=first, status="verified")
    await call("getTodo", id=first)
    await call("updateTodo", id=second, note="A note")
    await call("addSubtasks", todoId=third, subtasks=[{"title": "Part"}])
    await call("resetTaskExecution", todoId=first)
    await call("listTodos", **in_group)
    await call("getTaskGroupStatus", **in_group)
    await call("waitForTasks", **in_group)
    await call("listHandlers")
    await call("deleteTodo", id=(await call("createTodo", title="A todo"))["task"]["id"])


async def _others(call: _Timer) -> None:
    todo = (await call("TODO-Create", task="A todo"))["todo"]["id"]
    await call("TODO-Update", id=todo, task="Renamed")
    await call("TODO-List")
    await call("TODO-Complete", id=todo)
    await call("TODO-ClearCompleted")
    todos = (await call("TODO", "write", action="write", todos=[{"content": "One"}, {"content": "Two"}]))["todos"]
    await call("TODO-Delete", id=todos[0]["id"])
    await call("TODO", "clear", action="clear")
    top = (await call("create_new_task", title="Top"))["task"]["id"]
    await call("extend_current_task", title="Part")
    await call("update_current_task", body="Notes")
    for tool in (
        "get_current_task",
        "get_big_picture",
        "get_stack_overview",
        "peek_context",
        "list_siblings",
        "get_completed_tasks",
    ):
        await call(tool)
    await call("switch_focus", task_id=top)
    await call("complete_current_task")
    await call("switch_focus", task_id=top)
    await call("remove_task", task_id=top)
    memory = (await call("memory_tool", "create", operation="create", content="We chose Postgres."))["memory"]["id"]
    task = (await call("task_tool", "create", operation="create", title="A task"))["task"]["id"]
    await call("overview")
    await call("task_tool", "delete", operation="delete", id=task)
    await call("memory_tool", "delete", operation="delete", id=memory)


async def _first_reply(server: StdioServerParameters) -> float:
    began = time.perf_counter()
    async with Client(server) as client:
        await client.list_tools()
        return 1000 * (time.perf_counter() - began)


async def _measure(place: Lab) -> None:
    def gateway(*flags: str) -> StdioServerParameters:
        return StdioServerParameters(command=TASKLOOM, args=["mcp", *flags], env=place.env, cwd=place.folder)

    async with Client(gateway("--toolsets", "all")) as ours, Client(_EMPTY) as theirs:
        call, baseline = _Timer(ours), _Timer(theirs)
        for _ in range(_ROUNDS):
            await _tasks(call)
            await _others(call)
            for _ in range(10):
                await baseline("empty")
        empty = statistics.median(baseline.times["empty"])
        medians = {name: statistics.median(times) for name, times in call.times.items()}
        table(
            ["tool, over stdio", "ms", "of an empty tool"],
            [["an empty tool", empty, ""], *([name, ms, f"{ms / empty:.2f}x"] for name, ms in medians.items())],
        )
        for _ in range(15):
            await call("createTaskGroup", "large", **plan([i - 1] if i else [] for i in range(1_000)))

    def process(*command: str) -> float:
        return 1000 * seconds(lambda: subprocess.run(command, env=place.env, check=True, capture_output=True))

    starts = [(await _first_reply(gateway()), await _first_reply(_EMPTY)) for _ in range(15)]
    runs = [(process(TASKLOOM, "status"), process(sys.executable, "-c", "import mcp.server")) for _ in range(9)]
    rows: list[list[object]] = [
        ["`createTaskGroup` with 1,000 subtasks", statistics.median(call.times["createTaskGroup large"]), "", ""]
    ]
    for name, pairs in (
        ("gateway start to first reply; an empty server", starts),
        ("`taskloom status`; importing `mcp.server`", runs),
    ):
        mine, other = map(statistics.median, zip(*pairs, strict=True))
        rows.append([name, mine, other, f"{mine / other:.2f}x"])
    table(["measure; its baseline", "ms", "baseline, ms", "ratio"], rows)


def main() -> None:
    with lab() as place:
        place.tasks.submit(plan([[]] * 100_000))
        asyncio.run(_measure(place))
