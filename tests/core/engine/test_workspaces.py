import pytest

from support.store import job, plan, problems
from taskloom import NotFoundError, Orchestrator, StoreError
from taskloom_core.store.engine import Engine
from taskloom_core.todos.private_lists import Space


@pytest.fixture
def other(tasks):
    connected = Orchestrator(Engine(tasks.engine.server, "other"), "ada")
    yield connected
    assert problems(connected) == []


def test_nothing_crosses_workspaces(tasks, other, enlist):
    tasks.submit(plan([], job("work"), groupId="release"), request_id="same")
    assert other.list().tasks == other.claim() == enlist(engine=other.engine).take() == []
    assert other.engine.events("0-0", 0.001) == []
    with pytest.raises(NotFoundError):
        other.add("task", dependencies=["t2"])
    assert other.submit(plan([], groupId="release"), request_id="same").task_ids == ["t2"]
    other.delete("t1", force=True)
    assert len(tasks.list().tasks) == 3


def test_a_private_space_cannot_touch_a_plan(tasks):
    private = Space(tasks.engine, "ada", "list")
    tasks.submit(plan([]))
    private.revise(lambda todos: todos.add("mine"))
    private.revise(lambda todos: todos.remove([todos.get("t1")]))
    assert (len(tasks.list().tasks), [*private.read()]) == (2, [])


def test_a_newer_format_is_refused_for_reads_and_writes_in_that_workspace_only(tasks, other, worker):
    task_id = tasks.add("task").id
    meta = tasks.engine.prefix + "meta"
    assert tasks.engine.redis.hincrby(meta, "format", 1) == 3
    for action in (lambda: tasks.get(task_id), lambda: tasks.complete(task_id), worker.take, worker.renew):
        with pytest.raises(StoreError, match=r"stored in format 3.*Upgrade Taskloom"):
            action()
    assert other.add("task").id == "t1"
