import pytest

from support.clients import over_stdio
from support.store import plan

pytestmark = pytest.mark.anyio


async def test_a_claim_goes_to_another_client_only_once_its_own_has_gone(tasks):
    tasks.add("write")
    async with over_stdio() as second:
        async with over_stdio() as first:
            [claim] = (await first.claimTasks(agent="writer"))["tasks"]
            assert (await first.resumeWork())["claims"][0]["claimToken"] == claim["claimToken"]
            assert (await second.resumeWork(agent="writer"))["claims"] == []
        async with over_stdio(env={"TASK_KEY": "inside"}) as inner:
            briefing = await inner.resumeWork(agent="writer")
        assert (briefing["workspace"], briefing["claims"], briefing["abandoned"][0]["id"]) == ("default", [], "t1")
        [taken] = (await second.resumeWork())["claims"]
        done = {"todoId": "t1", "state": "completed"}
        assert "no longer held" in await second.refused("updateExecutionStatus", **done, claimToken=claim["claimToken"])
        await second.updateExecutionStatus(**done, claimToken=taken["claimToken"])


async def test_a_tools_params_are_a_document(tasks):
    tasks.complete(tasks.add("another customer's").id, "private")
    pasted = {"source": {"fromTask": "t1"}}
    async with over_stdio() as agent:
        assert 'list "t1" in dependencies' in await agent.refused(
            "createTodo", title="x", executionConfig={"params": pasted}
        )
        params = {"upload": {"literal": pasted}, "earlier": {"fromTask": 0}}
        first, second = (await agent.createTaskGroup(**plan({}, {"executionConfig": {"params": params}})))["taskIds"]
        shown = (await agent.getTodo(id=second))["task"]["executionConfig"]
        assert (await agent.updateTodo(id=second, executionConfig=shown))["task"]["dependencies"] == [first]
        tasks.complete(first, 7)
        [claim] = (await agent.claimTasks())["tasks"]
    assert claim["executionConfig"]["params"] == {"upload": pasted, "earlier": 7}


async def test_empty_fields_of_a_filled_in_config_remove_nothing(tasks):
    tasks.add("deploy", executionConfig={"handler": "deploy", "params": {"to": "staging"}})
    async with over_stdio() as agent:
        for config in ({"handler": "", "params": {}, "maxAttempts": 1}, {"handler": "deploy", "params": {}}):
            reply = await agent.updateTodo(id="t1", note="Seen.", executionConfig=config)
            kept = reply["task"]["executionConfig"]
            assert (kept["handler"], kept["params"]) == ("deploy", {"to": "staging"})
            assert any("params was empty" in warning for warning in reply["warnings"])
        assert "no longer runs" in (await agent.updateTodo(id="t1", executionConfig={"maxAttempts": 5}))["warnings"][0]
