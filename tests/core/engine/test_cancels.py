import pytest

from support.store import elapse, job, plan
from support.waiting import until
from taskloom import StaleClaimError


def test_anyone_can_cancel_a_claimed_task_which_revokes_the_claim(tasks, endings):
    task_id = tasks.add("task").id
    (claim,) = tasks.claim(agent="bob")
    tasks.cancel(task_id)
    with pytest.raises(StaleClaimError, match="the task is cancelled"):
        tasks.complete(task_id, token=claim.claim_token)
    assert endings(task_id) == [(1, "cancelled")]


def test_a_cancel_tells_the_worker_and_its_result_is_dropped(tasks, worker, states):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    (taken,) = worker.take()
    with tasks.engine.redis.pubsub(ignore_subscribe_messages=True) as bell:
        bell.subscribe(worker.bell)
        bell.get_message(timeout=5)
        tasks.cancel(task_id)
        assert until(bell.get_message)["data"].decode() == f"revoked {taken.token}"
    assert worker.trade([taken.completed("1")], verify=True).held == set()
    assert states(task_id) == ["cancelled"]


def test_cancelling_a_container_cancels_only_what_is_unfinished(tasks, worker, states):
    ids = tasks.submit(plan([], [], job("work"), [2], {"parent": 3}, job("work"))).task_ids
    tasks.complete(ids[0])
    tasks.fail(ids[1], "no")
    worker.take()
    tasks.cancel("t1")
    assert states("t1", *ids) == ["cancelled", "completed", "failed", *["cancelled"] * 4]
    assert worker.take() == []


def test_a_cancelled_container_does_not_release_its_dependents(tasks, states):
    done, _ = tasks.submit(plan([], [])).task_ids
    after = tasks.add("after", dependencies=["t1"]).id
    tasks.complete(done)
    assert tasks.cancel("t1").unblocked == []
    assert states(after) == ["pending"]


def test_a_cancelled_task_stays_so_when_its_time_comes_or_its_dependency_completes(tasks, worker, states):
    retried, first, second = tasks.submit(plan(job("work"), [], [1])).task_ids
    worker.report(worker.take()[0].failed("no", None, 60))
    tasks.cancel(retried)
    tasks.cancel(second)
    tasks.complete(first)
    elapse(tasks, 60)
    assert states(retried, second) == ["cancelled", "cancelled"]


def test_retrying_a_cancelled_group_resumes_it_in_order(tasks, states):
    ids = tasks.submit(plan([], [0], [1])).task_ids
    tasks.complete(ids[0])
    tasks.cancel("t1")
    tasks.retry("t1")
    assert states("t1", *ids) == ["running", "completed", "ready", "pending"]


def test_retrying_one_child_revives_its_cancelled_container(tasks):
    first, second = tasks.submit(plan([], [])).task_ids
    tasks.cancel("t1")
    tasks.retry(first)
    tasks.skip(second)
    assert tasks.complete(first).auto_completed == ["t1"]


def test_cancelling_a_container_names_what_it_cancelled(tasks):
    group = tasks.submit(plan({}, {}, {"parent": 1}, {}))
    done, inner, nested, alone = group.task_ids
    tasks.complete(done)
    assert tasks.cancel(alone).cancelled is None
    assert tasks.cancel(group.main_task_id).cancelled == [group.main_task_id, inner, nested]
