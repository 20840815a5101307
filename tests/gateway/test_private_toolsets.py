import asyncio

import pytest

from support.clients import over_http, over_stdio, token_for
from support.programs import gateway, taskloom
from support.store import plan

pytestmark = pytest.mark.anyio


def column(items, name):
    return [item.get(name) for item in items]


async def test_simple_keeps_a_shopping_list(tasks):
    async with over_stdio("--toolsets", "simple") as agent:
        assert len((await agent.client.list_tools()).tools) == 6
        milk = (await agent.call("TODO-Create", task="Milk", priority="High", tags=["cold"]))["todo"]
        await agent.call("TODO-Create", task="Bred")
        await agent.call("TODO-Create", task="Eggs")
        await agent.call("TODO-Update", id=2, task="Bread")
        done = (await agent.call("TODO-Complete", id=milk["id"]))["todo"]
        assert (done["completed"], done["completedAt"] >= done["createdAt"], done["tags"]) == (True, True, ["cold"])
        await agent.call("TODO-Delete", id="t3")
        assert 'no item "t3"' in await agent.refused("TODO-Complete", id="t3")
        assert column((await agent.call("TODO-List"))["todos"], "task") == ["Milk", "Bread"]
        assert column((await agent.call("TODO-ClearCompleted"))["todos"], "id") == ["t1"]
        assert (await agent.call("TODO-Create", task="Tea"))["todo"]["id"] == "t4"
        first = await agent.call("TODO-List", limit=1)
        assert column((await agent.call("TODO-List", cursor=first["nextCursor"]))["todos"], "task") == ["Tea"]


async def test_checklist_follows_a_job_and_shows_it_to_hooks(tasks):
    assert taskloom("context").stdout == ""
    async with over_stdio("--toolsets", "checklist", env={"ELIZA_PARENT_TRAJECTORY_STEP_ID": "s9"}) as agent:
        todos = [
            {"id": "fix", "content": "Fix the bug"},
            {"content": "Write a test", "parentTodoId": "fix"},
            {"content": "Ship"},
        ]
        written = (await agent.TODO(action="write", todos=todos))["todos"]
        assert (column(written, "id"), written[0]["parentTrajectoryStepId"]) == (["fix", "t2", "t3"], "s9")
        await agent.TODO(op="UPDATE", id="t2", status="in_progress", activeForm="Writing a test")
        expected = "# Current todos\n- [ ] Fix the bug [id: fix]\n"
        expected += "  - [ ] Write a test (in progress) [id: t2]\n- [ ] Ship [id: t3]"
        assert await agent.read("todo://current") == taskloom("context").stdout.strip() == expected
        assert (await agent.client.get_prompt("CURRENT_TODOS")).messages[0].content.text == expected
        assert "under itself" in await agent.refused("TODO", action="update", id="fix", parentTodoId="t2")

        async with agent.client.listen(resource_subscriptions=["todo://current"]) as events:
            await agent.TODO(action="complete", id="fix")  # a parent is a plain task
            assert (await anext(events)).uri == "todo://current"
        await agent.TODO(action="cancel", id=3)
        assert column((await agent.TODO(action="list"))["todos"], "id") == ["t2"]
        for status in ("in_progress", "completed", "cancelled", "completed", "pending"):
            assert (await agent.TODO(action="update", id=3, status=status))["todo"]["status"] == status
        await agent.TODO(action="delete", id="fix")
        assert "parentTodoId" not in (await agent.TODO(action="list"))["todos"][0]

        assert 'no item "x"' in await agent.refused(
            "TODO", action="write", todos=[{"content": "a", "parentTodoId": "x"}]
        )
        rewritten = await agent.TODO(action="write", todos=[{"content": "New"}, {"id": "t2", "status": "completed"}])
        assert (column(rewritten["removed"], "id"), column(rewritten["todos"], "id")) == (["t3"], ["t4", "t2"])
        assert column((await agent.TODO(action="list", includeCompleted=True))["todos"], "status") == [
            "pending",
            "completed",
        ]
        assert (await agent.TODO(action="clear"))["count"] == 2


async def test_focus_walks_a_stack_and_survives_a_restart(tasks):
    async with over_stdio("--toolsets", "focus") as agent:
        assert len((await agent.client.list_tools()).tools) == 12
        assert await agent.get_current_task() == {"zen": True}
        assert "create_new_task" in await agent.refused("extend_current_task", title="x")
        await agent.create_new_task(title="Feature", body="Add export")
        await agent.extend_current_task(title="Design")
        await agent.extend_current_task(title="Code")
        await agent.extend_current_task(title="Parser", nested=True)
        await agent.update_current_task(body="Mind the BOM")
    async with over_stdio("--toolsets", "focus") as agent:
        current = (await agent.get_current_task())["task"]
        assert (current["breadcrumb"], current["body"]) == (["Feature", "Code", "Parser"], "Mind the BOM")
        assert (await agent.complete_current_task())["current"]["title"] == "Code"
        peek = await agent.peek_context(include_body=True)
        assert (peek["parent"]["body"], column(peek["siblings"], "title")) == ("Add export", ["Design"])
        assert (await agent.complete_current_task())["current"]["title"] == "Design"
        assert column((await agent.list_siblings())["tasks"], "status") == ["completed"]
        picture = "[ ] t1 Feature\n  [ ] t2 Design <- you are here\n  [x] t3 Code\n    [x] t4 Parser"
        assert (await agent.get_big_picture())["text"] == picture
        assert (await agent.get_stack_overview())["tasks"][0]["completed_subtasks"] == 2
        await agent.create_new_task(title="Interruption")
        await agent.switch_focus(task_id=2)
        assert (await agent.remove_task(task_id="t1"))["current"]["title"] == "Interruption"
        assert column((await agent.get_big_picture(format="json"))["tasks"], "id") == ["t5"]
        assert (await agent.complete_current_task())["zen"]
        assert column((await agent.get_completed_tasks())["tasks"], "id") == ["t4", "t3", "t5"]
        assert column((await agent.get_completed_tasks(order="logical"))["tasks"], "id") == ["t3", "t4", "t5"]


async def test_lists_are_private_lose_no_write_and_touch_nothing_else(tasks):
    tasks.submit(plan([]))
    with gateway("--toolsets", "all") as served:
        async with (
            over_http(served.url, token_for(tasks)) as ada,
            over_http(served.url, token_for(tasks, "admin", user="bo")) as bo,
            over_http(served.url, token_for(tasks, "read")) as reader,
        ):
            await ada.create_new_task(title="Stack")
            await asyncio.gather(*(ada.call("TODO-Create", task=f"secret {n}") for n in range(20)))
            assert len((await reader.TODO(action="list"))["todos"]) == 20
            assert "can only read" in await reader.refused("TODO", action="clear")
            seen = [await bo.call("TODO-List"), await bo.get_big_picture(), await bo.listTodos(), await bo.resumeWork()]
            assert "secret" not in str([*seen, await bo.read("todo://current")])
            assert "no item" in await bo.refused("TODO", action="delete", id="t1")
            await ada.TODO(action="write", todos=[{"id": "t1", "content": "Rewritten"}])
            await ada.TODO(action="clear")
            assert (await ada.get_current_task())["task"]["title"] == "Stack"
    assert [row.title for row in tasks.list().tasks] == ["Main", "step 0"]


async def test_a_written_todo_inherits_nothing_from_the_one_whose_id_it_takes(tasks):
    async with over_stdio("--toolsets", "checklist") as agent:
        await agent.TODO(action="create", content="Buy milk", status="completed")
        todos = [{"id": "1", "content": "Deploy"}, {"content": "Check", "parentTodoId": "1"}, {"content": "Check"}]
        written = await agent.TODO(action="write", todos=todos)
        assert (written["todos"][0]["status"], column(written["removed"], "content")) == ("pending", ["Buy milk"])
        assert await agent.TODO(action="write", todos=todos) == written | {"removed": []}
        swapped = await agent.TODO(action="write", todos=[{"id": "t1", "parentTodoId": "t2"}, {"id": "t2"}])
        assert column(swapped["todos"], "parentTodoId") == ["t2", None]
        assert "parentTodoId" not in (await agent.TODO(action="update", id=1, parentTodoId="none"))["todo"]
