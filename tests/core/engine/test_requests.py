import pytest
import redis

from support.store import job, plan
from taskloom import BlockedError, ConflictError, InvalidInputError, Orchestrator


@pytest.fixture
def lose_replies(tasks, monkeypatch):
    """From when it is called, every other reply is lost after Redis has acted on the call."""
    execute, calls = tasks.engine.server.execute, []

    def flaky(command):
        reply = execute(command)
        calls.append(command)
        if len(calls) % 2 and command[4] != "advance":
            raise redis.ConnectionError("reset by peer")
        return reply

    return lambda: monkeypatch.setattr(tasks.engine.server, "execute", flaky)


def test_a_repeated_request_returns_the_first_reply_and_does_nothing(tasks):
    for name, write in {
        "submit": lambda **request: tasks.submit(plan([], [0], []), **request),
        "add": lambda **request: tasks.add("task", **request),
        "extend": lambda **request: tasks.add_subtasks("t4", [{"title": "child"}], **request),
        "note": lambda **request: tasks.update("t2", note="once", **request),
        "complete": lambda **request: tasks.set_state("t2", "completed", result=1, **request),
        "claim": lambda **request: tasks.claim(limit=2, **request),
        "reset": lambda **request: tasks.reset("t2", dependents=True, **request),
        "delete": lambda **request: tasks.delete("t2", force=True, **request),
    }.items():
        reply, event = write(request_id=name), tasks.progress(["t1"]).event
        assert write(request_id=name) == reply
        assert tasks.progress(["t1"]).event == event


def test_a_repeat_does_not_undo_later_changes(tasks, states):
    task_id = tasks.add("task").id
    tasks.reset(task_id, request_id="once")
    tasks.complete(task_id)
    tasks.reset(task_id, request_id="once")
    assert states(task_id) == ["completed"]


def test_a_refused_request_can_be_made_again(tasks):
    first, second = tasks.submit(plan([], [0])).task_ids
    with pytest.raises(BlockedError):
        tasks.set_state(second, "running", request_id="start")
    tasks.complete(first)
    assert tasks.set_state(second, "running", request_id="start").task.state == "running"


def test_a_request_id_cannot_be_empty_or_serve_another_kind_of_write(tasks):
    task_id = tasks.add("task", request_id="once").id
    with pytest.raises(ConflictError, match="already used"):
        tasks.delete(task_id, request_id="once")
    with pytest.raises(InvalidInputError, match="request id"):
        tasks.delete(task_id, request_id="")


def test_a_write_whose_reply_is_lost_happens_once(tasks, lose_replies, endings):
    tasks.list()
    lose_replies()
    task_id = tasks.add("task").id
    tasks.complete(task_id, token=tasks.claim()[0].claim_token)
    assert [row.id for row in tasks.list().tasks] == [task_id]
    assert endings(task_id) == [(1, "completed")]


def test_a_workers_repeated_turn_records_once_and_gets_the_same_tasks(tasks, worker, endings):
    tasks.submit(plan(*[job("work")] * 3))
    (first,) = worker.exchange(1, [], 1).assignments
    done = [first.failed("no", None, 60)]
    assert worker.exchange(2, done, 1) == worker.exchange(2, done, 1)
    assert worker.exchange(1, [], 1).assignments == []
    assert (endings(first.task_id), worker.renew().running) == ([(1, "failed")], 1)


def test_the_library_is_loaded_again_when_it_is_missing(tasks):
    task = tasks.add("task")
    tasks.engine.redis.function_flush()
    assert tasks.get(task.id) == task


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda tasks: tasks.add("a", request_id="r"), lambda tasks: tasks.add("b", request_id="r")),
        (lambda tasks: tasks.claim(request_id="r"), lambda tasks: tasks.claim(agent="other", request_id="r")),
        (lambda tasks: tasks.delete("t1", request_id="r"), lambda tasks: tasks.delete("t2", request_id="r")),
        (
            lambda tasks: tasks.set_state("t1", "completed", result=1, request_id="r"),
            lambda tasks: tasks.set_state("t1", "completed", result=2, request_id="r"),
        ),
    ],
)
def test_a_request_id_used_again_with_other_arguments_is_refused(tasks, first, second):
    tasks.add("one"), tasks.add("two")
    reply = first(tasks)
    with pytest.raises(ConflictError, match="request id was already used"):
        second(tasks)
    assert first(tasks) == reply


def test_each_user_has_request_ids_of_their_own(tasks):
    tasks.add("one"), tasks.add("two")
    [ours], [theirs] = (
        client.claim(agent="agent", request_id="r") for client in (tasks, Orchestrator(tasks.engine, "grace"))
    )
    assert (ours.id, theirs.id) == ("t1", "t2")
