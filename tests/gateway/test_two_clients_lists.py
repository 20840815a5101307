import signal
from pathlib import Path

import psutil
import pytest

from support.clients import over_http, over_stdio, token_for
from support.programs import gateway, taskloom, taskloom_json
from support.waiting import until
from taskloom import ConflictError, NotFoundError, Orchestrator
from taskloom_core.claiming import client_presence
from taskloom_core.claiming.client_presence import Client
from taskloom_core.model.parsing import parse
from taskloom_core.serving.served_workspace import ServedWorkspace
from taskloom_core.serving.tokens import Identity
from taskloom_core.todos.private_lists import Space
from taskloom_mcp.threads import Threads
from taskloom_mcp.tools.toolset import Call
from taskloom_mcp.toolsets import load
from taskloom_mcp.workspaces import Workspace

pytestmark = pytest.mark.anyio

TOOLS = {name: tool for toolset in load("all") for name, tool in toolset.tools.items()}


class Caller:
    """Calls the tools in this process, as a token's client or as no client."""

    def __init__(self, tasks, name=None, role="write", inside_task=False):
        self.engine, self.client = tasks.engine, name and Client.of_token(name)._replace(inside_task=inside_task)
        self.identity = Identity(user="ada", workspace="default", role=role, client=self.client)

    def __call__(self, tool, **arguments):
        served = ServedWorkspace(self.engine.server, self.engine.workspace, self.engine.place)
        call = Call(self.identity, Workspace(served, None, None, Threads()))
        return TOOLS[tool].function(call, parse(TOOLS[tool].arguments, arguments))

    def write(self, todos):
        return self("TODO", action="write", todos=todos)

    def todos(self):
        return pairs(self("TODO", action="list"))

    def current(self):
        return self("get_current_task").get("task", {}).get("title")

    def go(self):
        assert self.engine.redis.delete(f"{self.engine.prefix}client:{self.client.id}")


def numbered(*contents):
    return [{"id": str(number), "content": content} for number, content in enumerate(contents, 1)]


def pairs(reply):
    return [(todo["id"], todo["content"]) for todo in reply["todos"]]


def everything(tasks):
    return {item.id: item.title for item in Space(tasks.engine, "ada", "list").read()}


async def work_side_by_side(a, b):
    await a.TODO(action="write", todos=numbered("a1", "Test", "a3"))
    written = await b.TODO(action="write", todos=numbered("b1", "Test"))
    assert (written["removed"], pairs(written)) == ([], [("1", "b1"), ("2", "Test")])
    assert (await b.TODO(action="complete", id=1))["todo"]["content"] == "b1"
    assert "another client's list" in await b.refused("TODO", action="complete", id=3)
    listed = await a.TODO(action="list")
    assert (pairs(listed), listed["onOtherClientsLists"]) == ([("1", "a1"), ("2", "Test"), ("3", "a3")], 1)
    prompt = (await b.client.get_prompt("CURRENT_TODOS")).messages[0].content.text
    assert await b.read("todo://current") == prompt == "# Current todos\n- [ ] Test [id: 2]"
    assert sorted(todo["id"] for todo in taskloom_json("context")["todos"]) == ["3", "t1", "t2", "t5"]
    assert (await b.TODO(action="clear"))["count"] == 2

    await a.create_new_task(title="A's first")
    assert await b.get_current_task() == {"zen": True}
    await a.create_new_task(title="A's second")
    await b.create_new_task(title="B's")
    done = await a.complete_current_task()
    assert (done["task"]["title"], done["current"]["title"]) == ("A's second", "A's first")
    assert (await b.complete_current_task())["zen"]


async def test_two_gateways_keep_their_own_work_and_a_new_one_takes_up_a_killed_ones(tasks):
    flags, earlier = ("--toolsets", "checklist,focus"), psutil.Process().children()
    async with over_stdio(*flags) as a:
        [process] = [child for child in psutil.Process().children() if child not in earlier]
        [key] = tasks.engine.redis.keys("*:client:gateway-*")
        a_id = key.decode().rpartition(":")[2]
        async with over_stdio(*flags) as b:
            await work_side_by_side(a, b)
        assert 0 < tasks.engine.redis.pttl(key) <= 10_000
        async with over_stdio(*flags) as early:
            process.send_signal(signal.SIGSTOP)
            try:
                until(lambda: process.status() == psutil.STATUS_STOPPED)
                tasks.engine.redis.delete(key)
                assert (await early.TODO(action="list"))["todos"] == []
            finally:
                process.kill()
            until(lambda: not client_presence.live(tasks.engine, [a_id], None))
        async with over_stdio(*flags) as restarted:
            assert (await restarted.get_current_task())["task"]["title"] == "A's first"
            assert pairs(await restarted.TODO(action="list"))[0] == ("1", "a1")


async def test_two_tokens_of_one_user_keep_their_own_work(tasks):
    with gateway("--toolsets", "all") as served:
        async with over_http(served.url, token_for(tasks)) as a, over_http(served.url, token_for(tasks)) as b:
            await work_side_by_side(a, b)


def test_writing_back_the_whole_list_neither_changes_nor_copies_anothers_todos(tasks):
    a, b = Caller(tasks, "a"), Caller(tasks, "b")
    a.write([*numbered("a1"), {"content": "a2"}])
    b.write(numbered("b1"))
    whole = [{"id": item_id, "content": title, "status": "completed"} for item_id, title in everything(tasks).items()]
    written = b.write([*whole, {"content": "b2", "parentTodoId": "t2"}])
    assert (pairs(written), written["leftToOtherClients"]) == ([("1", "b1"), ("t4", "b2")], ["t1", "t2"])
    assert a.todos() == [("1", "a1"), ("t2", "a2")]
    with pytest.raises(ConflictError, match="another client's list"):
        b("TODO", action="create", content="x", parentTodoId="t2")

    b.write([{"id": "t2", "content": "mine"}, {"id": "t5", "content": "also mine", "parentTodoId": "t2"}])
    assert sorted(everything(tasks).values()) == ["a1", "a2", "also mine", "mine"]
    assert b("TODO", action="complete", id="t2")["todo"]["content"] == "mine"
    assert a.todos() == [("1", "a1"), ("t2", "a2")]


def test_only_one_new_client_takes_up_a_gone_ones_work(tasks):
    gone, old, first, second = (Caller(tasks, name) for name in ("gone", "old", "first", "second"))
    for caller, title in ((gone, "left"), (old, "old")):
        caller.write(numbered(title))
        caller("create_new_task", title=title)
    gone.go()
    assert old("TODO", action="clear")["count"] == 1
    assert old.todos() == []
    inside, reader = Caller(tasks, "inside", inside_task=True), Caller(tasks, "reader", role="read")
    assert (inside.write([])["removed"], inside.current()) == ([], None)
    assert (reader.todos(), reader.current()) == ([("1", "left")], "old")
    assert (first.todos(), first.current()) == ([("1", "left")], "left")
    assert (second.todos(), second.current(), second.write([])["removed"]) == ([], None, [])
    assert (gone.todos(), gone.current(), old.current()) == ([], None, "old")


def test_two_gone_clients_work_goes_to_two_new_clients(tasks):
    a, b, first, second = (Caller(tasks, name) for name in ("a", "b", "first", "second"))
    for caller, title in ((a, "a"), (b, "b")):
        caller.write(numbered(title))
        caller("create_new_task", title=title)
    a.go()
    b.go()
    assert (first.todos(), second.todos()) == ([("1", "b")], [("1", "a")])
    assert (first.current(), second.current()) == ("b", "a")
    second.go()
    assert first("complete_current_task")["current"]["title"] == "a"
    assert Caller(tasks, "third").current() is None


def test_a_client_never_moves_or_removes_anothers_focus(tasks):
    a, b = Caller(tasks, "a"), Caller(tasks, "b")
    a("create_new_task", title="top")
    a("extend_current_task", title="one")
    a("extend_current_task", title="two")
    assert b("switch_focus", task_id="t3")["task"]["other_client"]
    b("extend_current_task", title="b's")
    picture = "[ ] t1 top\n  [ ] t2 one\n  [ ] t3 two <- you are here\n  [ ] t4 b's (another client's)"
    assert a("get_big_picture")["text"] == picture
    for caller, task_id in ((a, "t1"), (b, "t3"), (b, "t2")):
        with pytest.raises(ConflictError, match="another client is working on"):
            caller("remove_task", task_id=task_id)
    b("switch_focus", task_id="t3")
    assert b("complete_current_task")["current"]["title"] == "b's"
    b("switch_focus", task_id="t2")
    done = a("complete_current_task")
    assert (done["task"]["title"], done["current"]["title"]) == ("two", "top")
    b.go()
    assert a("remove_task", task_id="t1")["zen"]
    assert b.current() is None


def test_the_simple_tools_reach_the_whole_list_but_clear_nothing_of_anothers(tasks):
    a, b, shopper = Caller(tasks, "a"), Caller(tasks, "b"), Caller(tasks, "shopper")
    shopper("TODO-Create", task="Milk")
    a.write(numbered("a1"))
    b.write(numbered("b1"))
    listed = [(todo["id"], todo.get("otherClient")) for todo in shopper("TODO-List")["todos"]]
    assert listed == [("t1", None), ("t2", True), ("t3", True)]
    assert b("TODO-Complete", id="1")["todo"]["task"] == "b1"
    assert a("TODO-Complete", id="t1")["todo"]["task"] == "Milk"
    assert [todo["task"] for todo in shopper("TODO-ClearCompleted")["todos"]] == ["Milk"]
    b.go()
    assert [todo["task"] for todo in shopper("TODO-ClearCompleted")["todos"]] == ["b1"]


def test_a_caller_with_no_client_reaches_every_todo_and_erases_no_live_clients(tasks):
    a, b, person = Caller(tasks, "a"), Caller(tasks, "b"), Caller(tasks)
    a.write(numbered("a1"))
    b.write(numbered("b1"))
    assert person.todos() == [("t1", "a1"), ("t2", "b1")]
    with pytest.raises(NotFoundError):
        person("TODO", action="complete", id="1")
    person("TODO", action="complete", id="t2")
    person("TODO", action="create", content="For anyone")
    assert (a.todos(), b.todos()) == ([("1", "a1"), ("t3", "For anyone")], [("t3", "For anyone")])
    b("TODO", action="update", id="t3", status="in_progress")
    assert (a.todos(), person("TODO", action="clear")["count"]) == ([("1", "a1")], 0)
    a("create_new_task", title="a's")
    person("create_new_task", title="nobody's")
    assert (person("complete_current_task")["zen"], a.current()) == (True, "a's")


def test_an_export_names_no_client_and_a_new_client_takes_up_what_has_no_owner(tasks):
    for name in ("a", "b"):
        Caller(tasks, name).write(numbered(name))
        Caller(tasks, name)("create_new_task", title=name)
    exported = taskloom("export").stdout
    assert "token-" not in exported
    Path("all.jsonl").write_text(exported)
    taskloom("import", "all.jsonl", "--workspace", "copy")
    with Orchestrator.connect(workspace="copy") as copy:
        first, second = Caller(copy, "first"), Caller(copy, "second")
        assert (first.todos(), first.current()) == ([("t1", "a"), ("t2", "b")], "b")
        assert (second.todos(), second.current()) == ([], None)
