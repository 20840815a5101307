import pytest

from support.store import elapse, job, plan
from taskloom import CycleError, NotFoundError, Orchestrator
from taskloom_core.store.connection import Server
from taskloom_core.store.engine import Engine

on_real_redis = pytest.mark.parametrize("tasks", ["redis"], indirect=True)


class CrashError(Exception):
    pass


def watched(tasks, watch):
    """Another client, which shows `watch` the name of each call before making it."""

    class Watched(Server):
        def execute(self, command):
            watch(command[4])
            return super().execute(command)

    return Orchestrator(Engine(Watched(tasks.engine.redis, tasks.engine.server.url), "default"), tasks.user)


def dying_at(tasks, name):
    def watch(called):
        if called == name:
            raise CrashError

    return watched(tasks, watch)


def heavy(*last, **fields):
    """A plan that is too large for one call."""
    return plan(*[{"description": "x" * 90_000}] * 8, *last, **fields)


def test_a_large_plan_is_unseen_until_it_is_committed(tasks):
    with pytest.raises(CrashError):
        dying_at(tasks, "add").submit(heavy())
    assert tasks.list().tasks == []
    (stage,) = tasks.engine.redis.keys(tasks.engine.prefix + "stage:*")
    assert tasks.engine.redis.ttl(stage) > 0
    assert tasks.get(tasks.submit(heavy()).task_ids[-1]).description == "x" * 90_000


def test_a_large_plan_with_a_bad_reference_at_its_end_stores_nothing(tasks):
    with pytest.raises(NotFoundError, match="t999"):
        tasks.submit(heavy(["t999"]))
    assert tasks.list().tasks == tasks.engine.redis.keys(tasks.engine.prefix + "stage:*") == []


def test_a_large_named_plan_is_stored_once(tasks):
    first = tasks.submit(heavy(groupId="big"))
    assert tasks.submit(heavy(groupId="big")) == first.model_copy(update={"created": False})
    assert len(tasks.list().tasks) == 9
    assert tasks.engine.redis.keys(tasks.engine.prefix + "stage:*") == []


@on_real_redis
def test_anyone_finishes_the_work_of_a_caller_that_died_and_sees_it_whole(tasks):
    with pytest.raises(CrashError):
        dying_at(tasks, "advance").submit(plan([], *[[0]] * 2000, groupId="wide"))
    assert tasks.progress("wide").counts["pending"] == 2000
    with pytest.raises(CrashError):
        dying_at(tasks, "advance").set_state("t2", "completed", request_id="gate")
    assert tasks.progress("wide").counts["ready"] == 2000
    change = tasks.set_state("t2", "completed", request_id="gate")
    assert (len(change.unblocked), change.unblocked_count) == (100, 2000)


@on_real_redis
def test_every_kind_of_wide_work_goes_in_steps(tasks, worker):
    calls = []
    caller = watched(tasks, calls.append)
    for action, state, count in [
        (lambda: caller.submit(plan([], *[job("work", None, [0])] * 2000, groupId="wide")), "pending", 2000),
        (lambda: caller.complete("t2"), "ready", 2000),
        (lambda: caller.reset("t2", dependents=True), "pending", 2000),
        (lambda: caller.cancel("t1"), "cancelled", 2001),
        (lambda: caller.retry("t1"), "pending", 2000),
        (lambda: caller.delete("t2", force=True), "ready", 2000),
    ]:
        calls.clear()
        action()
        assert "advance" in calls
        assert tasks.progress("wide").counts[state] == count
    [running] = worker.take(1)
    assert tasks.delete("t1", force=True).count == 2001
    worker.report(running.completed("1"))
    assert worker.renew()[1:3] == (0, 0)


@on_real_redis
def test_a_worker_can_report_or_lose_thousands_of_tasks_at_once(tasks, worker):
    group = tasks.submit(plan(*[job("work")] * 4000))
    held = []
    while taken := worker.take(4000):
        held += taken
    worker.report(*[assignment.completed("1") for assignment in held[:3000]])
    elapse(tasks, 10)
    counts = tasks.progress(group.group_id).counts
    assert (counts["completed"], counts["ready"]) == (3000, 1000)


@on_real_redis
def test_a_long_chain_can_be_explained_and_checked_for_cycles(tasks):
    ids = tasks.submit(plan([], *[[index] for index in range(2000)])).task_ids
    with pytest.raises(CycleError, match=r"\.\.\."):
        tasks.update(ids[0], dependencies=[ids[-1]])
    tasks.fail(ids[0], "no")
    assert [row.id for row in tasks.get(ids[-1]).root_causes] == ids[:1]


@on_real_redis
def test_a_join_of_many_waits_for_every_one(tasks, worker):
    *_, join = tasks.submit(plan(*[job("work")] * 600, list(range(600)))).task_ids
    last, *others = worker.take(300) + worker.take(300)
    worker.report(*[assignment.completed("1") for assignment in others])
    assert tasks.get(join).blocked_by == [last.task_id]
    tasks.delete(last.task_id, force=True)
    assert len(tasks.claim()[0].dependency_results) == 599
