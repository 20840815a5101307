"""What real models and clients put in their calls."""

import json

import pytest
from mcp import MCPError

from support.clients import over_http, over_stdio, token_for, web_client
from support.programs import gateway
from support.store import job, plan

pytestmark = pytest.mark.anyio

CONFIG = {"handler": "deploy", "params": {"to": "prod"}}
FILLED_IN = {"handler": "", "params": {}, "toolsRequired": [], "retryOnFailure": True, "maxAttempts": 3}


def stored(tasks, task_id="t2"):
    task = tasks.get(task_id)
    return task.dependencies or None, task.tags, task.execution_config and task.execution_config.handler


async def test_an_empty_value_clears_its_field_only_as_the_one_change(tasks):
    tasks.add("first")
    tasks.add("second", dependencies=["t1"], tags=["a"], executionConfig=CONFIG)
    async with over_stdio("--toolsets", "tasks,memory") as agent:
        for config in ({}, "{}", {"handler": ""}, {"handler": "null"}, FILLED_IN | {"timeoutSeconds": 0}):
            reply = await agent.updateTodo(id=2, note="hello", dependencies=[], executionConfig=config)
            assert [warning.split()[0] for warning in reply["warnings"][:2]] == ["dependencies", "executionConfig"]
        assert len(reply["task"]["notes"]) == 5
        assert "tags was empty" in (await agent.updateTodo(id=2, tags="[]", dependencies=[]))["warnings"][0]
        reply = await agent.task_tool(operation="Update", id=2, title="renamed", depends_on=[], tags=[])
        assert (reply["task"]["title"], len(reply["warnings"])) == ("renamed", 2)
        assert "dependancies" in await agent.refused("updateTodo", id=2, note="x", dependancies=[])
        assert "handlr" in await agent.refused("updateTodo", id=2, note="x", executionConfig={"handlr": ""})
        assert stored(tasks) == (["t1"], ["a"], "deploy")

        await agent.updateTodo(id=2, dependencies=[], title="", note=None, clear=[], wait_for_previous=True)
        assert stored(tasks) == (None, ["a"], "deploy")
        assert "warnings" not in await agent.task_tool(operation="update", id=2, tags=[], force=False)
        assert "warnings" not in await agent.updateTodo(id=2, note="x", clear=["executionConfig"], executionConfig={})
        assert stored(tasks) == (None, None, None)
        await agent.updateTodo(id=2, note="x", executionConfig={"retryOnFailure": False})
        assert tasks.get("t2").execution_config.retry_on_failure is False

        await agent.memory_tool(operation="create", content="old", tags=["db"])
        reply = await agent.memory_tool(operation="update", id=1, content="new", tags=[])
        assert (reply["memory"]["metadata"]["tags"], len(reply["warnings"])) == (["db"], 1)
        assert (await agent.memory_tool(operation="update", id=1, tags=[]))["memory"]["metadata"]["tags"] == []


async def test_the_board_clears_beside_other_changes_and_a_read_token_can_resume(tasks):
    tasks.add("first")
    tasks.add("second", dependencies=["t1"], tags=["a"], executionConfig=CONFIG)
    with gateway("--max-wait", 0) as served, web_client(served.url, token_for(tasks)) as board:
        form = {"id": "t2", "title": "new", "clear": ["tags"], "dependencies": [], "executionConfig": FILLED_IN}
        assert "warnings" not in board.post("/api/tools/updateTodo", json=form).json()
        assert stored(tasks) == (None, None, None)
        async with over_http(served.url, token_for(tasks, "read")) as agent:
            assert (await agent.resumeWork())["counts"]["ready"] == 2
            described = {tool.name: tool.description for tool in (await agent.client.list_tools()).tools}
            assert "up to 0 s" in described["waitForTasks"]


async def test_null_as_text_means_absent_except_in_free_text(tasks):
    words = {"groupId": "null", "cursor": "None"}
    config = {"handler": "null", "params": words, "notBefore": "undefined"}
    async with over_stdio("--toolsets", "all") as agent:
        subtask = {"title": "null", "tags": ["null"], "priority": "null", "executionConfig": json.dumps(config)}
        groups = [await agent.createTaskGroup(**plan(subtask, groupId="null")) for _ in range(2)]
        assert [group["groupId"] for group in groups] == ["g1", "g3"]
        for word in ("null", "None", "undefined"):
            assert len((await agent.listTodos(cursor=word, groupId=word, state=word, limit=word))["tasks"]) == 4
        assert len((await agent.task_tool(operation="search", query="null", cursor="null"))["tasks"]) == 2
        await agent.updateExecutionStatus(todoId=2, state="completed", result="null", claimToken="null")
        assert (await agent.getTaskGroupStatus(groupId="g1", cursor="null"))["tasks"]
        assert "not a cursor" in await agent.refused("listTodos", cursor="next")
        assert "not a cursor" in await agent.refused("getTaskGroupStatus", groupId="g1", cursor="0")
    task = tasks.get("t2")
    assert (task.title, task.tags, task.result) == ("null", ["null"], "null")
    assert (task.execution_config.handler, task.execution_config.params) == (None, words)


async def test_what_clients_add_is_ignored_and_a_models_slips_are_not(tasks):
    n8n = {"toolCallId": "call_1", "sessionId": "s", "action": "sendMessage", "chatInput": "hi", "tool": "createTodo"}
    async with over_stdio("--toolsets", "all") as agent:
        for added in ({"wait_for_previous": True}, {"task_progress": "- [ ] x"}, {"random_string": "x"}, n8n):
            assert (await agent.createTodo(title="Café Łódź", **added))["task"]["title"] == "Café Łódź"
            assert (await agent.TODO(**added | {"action": "list"}))["todos"] == []
        assert 'Did you mean "title"?' in await agent.refused("createTodo", titel="x", wait_for_previous=True)
        assert 'Did you mean "tools"?' in await agent.refused("claimTasks", tool="git")
        assert "action is not a known name" in await agent.refused("updateTodo", id=1, action="delete")
        for query in ("cafe lodz", "CAFÉ", "cafe\u0301"):
            assert len((await agent.listTodos(query=query))["tasks"]) == 4
        assert (await agent.listTodos(query="cafes"))["tasks"] == []
        with pytest.raises(MCPError, match='Did you mean "getTodo"') as refused:
            await agent.getToDo()
        assert refused.value.code == -32602
        for tool in (await agent.client.list_tools()).tools:
            assert tool.annotations.open_world_hint is False
            assert None not in (tool.annotations.idempotent_hint, tool.annotations.destructive_hint)


async def test_max_wait_ends_every_wait_and_the_descriptions_say_so(tasks):
    tasks.submit(plan(job("absent")))
    async with over_stdio("--max-wait", "0.1", read_timeout_seconds=20) as agent:
        assert (await agent.claimTasks(waitSeconds=50))["tasks"] == []
        for asked in ({}, {"timeoutSeconds": 50}):
            assert (await agent.waitForTasks(groupId="t1", **asked))["outcome"] == "running"
        for tool in (await agent.client.list_tools()).tools:
            if tool.name in ("claimTasks", "waitForTasks"):
                assert "up to 0.1 s" in tool.description
                assert "50" not in tool.model_dump_json()


async def test_the_usual_values_of_the_failure_rules_change_nothing_when_they_come_with_another_change(tasks):
    tasks.add("first")
    tasks.add("cleanup", dependencies=["t1"], run_when="finished", allow_failure=True)
    async with over_stdio() as agent:
        fillers = {"allowFailure": False, "runWhen": "succeeded", "assignee": "", "check": {"handler": "", "rounds": 0}}
        task = (await agent.updateTodo(id="t2", note="Seen", **fillers))["task"]
        assert (task["runWhen"], task["allowFailure"]) == ("finished", True)
        assert "runWhen" not in (await agent.updateTodo(id="t2", runWhen="succeeded"))["task"]
