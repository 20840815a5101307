"""What a new client takes up of gone clients' lists and foci."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.store import problems
from taskloom import Orchestrator, TaskloomError
from taskloom_core.claiming.client_presence import Client, Presence
from taskloom_core.model.parsing import parse
from taskloom_core.projects.places import Place, directory_entry
from taskloom_core.serving.served_workspace import ServedWorkspace
from taskloom_core.serving.tokens import Identity
from taskloom_core.store.engine import Engine
from taskloom_core.todos import client_succession
from taskloom_core.todos.private_lists import Space
from taskloom_mcp.tools.toolset import Call
from taskloom_mcp.toolsets import load

TOOLS = {name: tool for toolset in load("checklist,focus") for name, tool in toolset.tools.items()}


class Gateway(ExitStack):
    def __init__(self, tasks, directory):
        super().__init__()
        Path(directory).mkdir(exist_ok=True)
        self.engine = Engine(tasks.engine.server, "default", place=Place(directory_entry(directory)))
        self.client = Client.of_gateway("ada", inside_task=False)
        self.enter_context(Presence(self.engine, self.client))

    def __call__(self, tool, **arguments):
        identity = Identity(user="ada", workspace="default", role="admin", client=self.client)
        call = Call(identity, SimpleNamespace(served=ServedWorkspace(self.engine.server, "default", self.engine.place)))
        return TOOLS[tool].function(call, parse(TOOLS[tool].arguments, arguments))

    def plan(self, title):
        assert self("TODO", action="write", todos=[{"id": "1", "content": title}])["removed"] == []
        self("create_new_task", title=title)
        return self

    def work(self):
        todos = [todo["content"] for todo in self("TODO", action="list")["todos"]]
        return todos, self("get_current_task").get("task", {}).get("title")


@pytest.fixture
def tasks(server):
    """Only on a real Redis, which has subscriptions and can be this machine's own."""
    with Orchestrator.connect() as connected:
        yield connected
        assert problems(connected) == []


@pytest.fixture
def start(tasks):
    with ExitStack() as stack:
        yield lambda directory="main": stack.enter_context(Gateway(tasks, directory))


def end(*gateways):
    for gateway in gateways:
        gateway.close()


@pytest.mark.parametrize("order", [("main", "branch"), ("branch", "main")])
def test_each_restart_carries_on_from_the_client_of_its_own_directory(start, order):
    end(start("main").plan("main"), start("branch").plan("branch"))
    for name, restarted in [(name, start(name)) for name in order]:
        assert restarted("TODO", action="complete", id="1")["todo"]["content"] == name
        done = restarted("complete_current_task")
        assert (done["task"]["title"], done["zen"]) == (name, True)
        assert [todo["content"] for todo in restarted("TODO", action="write", todos=[])["removed"]] == [name]


def test_work_waits_for_its_restart_and_then_goes_only_to_a_client_that_looks(start, monkeypatch):
    writer, looker = start(), start()
    end(start().plan("a"))
    elsewhere = start("branch")
    assert looker.work() == elsewhere.work() == ([], None)
    monkeypatch.setattr(client_succession, "RESTART_SECONDS", 0)
    writer.plan("b")
    restarted = start()
    assert looker.work() == elsewhere.work() == ([], None)
    end(restarted)
    assert (elsewhere.work(), looker.work()) == ((["a"], "a"), ([], None))


def test_a_client_that_was_running_leaves_a_restart_its_list(start):
    running = start()
    end(start().plan("a"))
    restarted = start()
    running.plan("b")
    assert restarted("TODO", action="complete", id="1")["todo"]["content"] == "a"


def test_restarts_that_cannot_be_told_apart_reach_nothing_before_they_have_seen_it(start):
    end(start().plan("a"), start().plan("b"))
    first, second = start(), start()
    assert first("get_current_task")["task"]["title"] == "b"
    for restarted in (first, second):
        with pytest.raises(TaskloomError, match="to see their ids"):
            restarted("TODO", action="complete", id="1")
    with pytest.raises(TaskloomError, match="no current task"):
        second("complete_current_task")
    assert (second.work(), first.work()) == ((["a"], "a"), (["b"], "b"))


@pytest.mark.parametrize(
    "replace",
    [
        {"action": "write", "todos": [{"content": "b2"}]},
        {"action": "write", "todos": [{"id": "1", "content": "b2"}]},
        {"action": "clear"},
    ],
)
def test_a_restart_that_was_shown_its_neighbours_list_gives_it_back_and_does_not_erase_it(start, replace):
    end(start().plan("b"), start().plan("a"))
    b = start()
    assert b.work()[0] == ["a"]
    reply = b("TODO", **replace)
    assert (reply["leftForAnotherClient"], reply.get("removed", []), reply.get("count", 0)) == (1, [], 0)
    assert start().work()[0] == ["a"]
    assert b.work()[0] == [todo["content"] for todo in replace.get("todos", [])]


@pytest.mark.parametrize(
    "naming", [{"action": "write", "todos": [{"content": "a"}]}, {"action": "complete", "id": "1"}]
)
def test_a_todo_that_a_doubtful_restart_has_named_is_its_own_to_remove(start, naming):
    end(start().plan("b"), start().plan("a"))
    a = start()
    a.work()
    a("TODO", **naming)
    assert [todo["content"] for todo in a("TODO", action="write", todos=[])["removed"]] == ["a"]


def test_the_restart_of_a_client_with_no_list_does_not_erase_its_neighbours(start):
    end(start(), start().plan("a"))
    start().plan("b")
    assert start().work() == (["a"], "a")


def test_a_list_and_a_focus_stay_together_through_restarts_that_use_only_one(start):
    end(start().plan("a"), start().plan("b"))
    with start() as only_lists:
        only_lists("TODO", action="list")
    assert (start().work(), start().work()) == ((["b"], "b"), (["a"], "a"))


def test_a_client_that_had_finished_does_not_hide_one_that_had_not(start):
    busy, done = start().plan("busy"), start().plan("done")
    done("TODO", action="complete", id="1")
    done("complete_current_task")
    end(busy, done)
    assert start().work() == (["busy"], "busy")


def test_the_work_of_a_directory_that_has_moved_is_found_at_once(start):
    end(start().plan("a"))
    Path("main").rename("moved")
    assert start("moved").work() == (["a"], "a")


def test_forsaken_lists_are_gathered_by_the_next_client_that_looks(start, tasks, monkeypatch):
    end(*(start(name).plan(name) for name in ("main", "one", "two")))
    start("another").plan("live")
    monkeypatch.setattr(client_succession, "RESTART_SECONDS", 0)
    monkeypatch.setattr(client_succession, "FORSAKEN_SECONDS", 0)
    new = start()
    assert new.work() == (["main", "one", "two"], "main")
    assert new("TODO", action="complete", id="1")["todo"]["content"] == "main"
    new("TODO", action="clear")
    assert [item.title for item in Space(tasks.engine, "ada", "list").read()] == ["live"]
