"""How private lists are stored."""

import pytest
import redis

from support.servers import RedisServer
from taskloom import Orchestrator, StoreError
from taskloom_core.todos.private_lists import Space

META = "taskloom:default:meta"


def titles(space):
    return [item.title for item in space.read()]


def test_a_first_change_registers_the_workspace_and_comes_with_its_event(tasks, server):
    space = Space(tasks.engine, "ada", "list")
    assert (titles(space), server.client.keys()) == ([], [])
    space.revise(lambda todos: todos.add("a", tags=["x", "x"], status="completed"))
    space.revise(lambda todos: None)
    [item], [event] = space.read(), tasks.engine.events("0", 0)
    assert (item.tags, item.completed_at >= item.created_at) == (["x"], True)
    assert (event.groups, event.tasks, tasks.engine.workspaces()) == ([space.name], {}, ["default"])
    assert server.client.hmget(META, "format", "rq_prefix") == [b"2", b"rq"]


def test_a_change_whose_reply_is_lost_is_made_once_although_another_followed_it(tasks, monkeypatch):
    space, execute, calls = Space(tasks.engine, "ada", "list"), redis.Redis.eval, []

    def lose_first_reply(*arguments):
        calls.append(reply := execute(*arguments))
        if len(calls) > 1:
            return reply
        space._revise(lambda todos: todos.add("theirs"))
        raise redis.ConnectionError

    monkeypatch.setattr(redis.Redis, "eval", lose_first_reply)
    space.revise(lambda todos: todos.add("mine"))
    assert titles(space) == ["mine", "theirs"]


def test_a_change_is_made_again_if_another_came_first(tasks):
    space = Space(tasks.engine, "ada", "list")

    def add_last(todos):
        if not todos.items:
            space._revise(lambda theirs: [theirs.add(f"theirs {n}") for n in range(600)])
        return todos.add("mine").id

    assert (space.revise(add_last), titles(space)) == ("t601", [*(f"theirs {n}" for n in range(600)), "mine"])


def test_a_workspace_that_moves_to_a_newer_format_is_not_written_to(tasks, server):
    space = Space(tasks.engine, "ada", "list")

    def add_too_late(todos):
        server.client.hset(META, "format", 99)
        todos.add("a")

    with pytest.raises(StoreError, match="Upgrade Taskloom"):
        space.revise(add_too_late)
    assert server.client.keys() == [META.encode()]
    server.client.delete(META)


def test_a_full_redis_refuses_new_text_and_lets_items_be_finished_and_removed(tmp_path):
    with RedisServer(tmp_path) as server, Orchestrator.connect(server.url) as tasks:
        space = Space(tasks.engine, "ada", "list")
        space.revise(lambda todos: todos.add("under", parent=todos.add("top").number))
        server.client.config_set("maxmemory", 1)
        for change in (lambda todos: todos.add("new"), lambda todos: setattr(todos.get("t1"), "body", "more")):
            with pytest.raises(StoreError, match="out of memory"):
                space.revise(change)
        space.revise(lambda todos: todos.remove([todos.get("t1")]))
        space.revise(lambda todos: todos.get("t2").set_status("completed"))
        assert [(item.title, item.parent, item.status) for item in space.read()] == [("under", None, "completed")]
