import pytest

from support.store import job, plan
from taskloom import ConflictError, NotFoundError, StaleClaimError
from taskloom_core.claiming.worker_session import interrupted


def test_a_reset_starts_the_count_again_and_keeps_the_history(tasks, endings):
    task_id = tasks.fail(tasks.add("task").id, "no").task.id
    tasks.retry(task_id)
    tasks.complete(task_id, "result")
    assert tasks.reset(task_id).ids == [task_id]
    task = tasks.get(task_id)
    assert (task.state, task.execution_status.attempts, task.result) == ("ready", 0, None)
    tasks.complete(task_id)
    assert endings(task_id) == [(1, "failed"), (2, "completed"), (1, "completed")]


def test_reopening_blocks_dependents_and_reopens_containers(tasks, states):
    box, child = tasks.submit(plan([], {"parent": 0})).task_ids
    after = [tasks.add("after", dependencies=[task_id]).id for task_id in ("t1", child)]
    tasks.complete(child)
    tasks.update(child, completed=False)
    assert states(child, box, "t1", *after) == ["ready", "running", "running", "pending", "pending"]


@pytest.mark.parametrize("needs", ["t1", "t2"], ids=["container", "task"])
def test_reopening_is_refused_once_a_dependent_has_started(tasks, states, needs):
    (task_id,) = tasks.submit(plan([])).task_ids
    _, inner = tasks.submit(plan([needs], {"parent": 0})).task_ids
    tasks.complete(task_id)
    tasks.start(inner)
    for reopen in (tasks.reset, lambda task_id: tasks.update(task_id, completed=False)):
        with pytest.raises(ConflictError, match="resetDependents"):
            reopen(task_id)
    assert states(task_id, inner) == ["completed", "running"]


def test_a_retry_that_would_reopen_a_container_under_started_work_is_refused(tasks):
    done, dropped = tasks.submit(plan([], [])).task_ids
    tasks.complete(done)
    tasks.skip(dropped)
    tasks.start(tasks.add("after", dependencies=["t1"]).id)
    with pytest.raises(ConflictError, match="resetDependents"):
        tasks.retry(dropped)


def test_dependents_are_reset_transitively_and_lose_their_claims(tasks, states):
    first, second, third, apart = tasks.submit(plan([], [0], [1], [])).task_ids
    for task_id in (first, second, apart):
        tasks.complete(task_id)
    (claim,) = tasks.claim()
    assert tasks.reset(first, dependents=True).ids == [first, second, third]
    assert states(first, second, third, apart) == ["ready", "pending", "pending", "completed"]
    with pytest.raises(StaleClaimError):
        tasks.complete(third, token=claim.claim_token)


def test_the_dependents_of_a_reopened_container_are_reset_too(tasks, states):
    first, sibling = tasks.submit(plan([], [])).task_ids
    after = tasks.add("after", dependencies=["t1"]).id
    for task_id in (first, sibling, after):
        tasks.complete(task_id)
    tasks.reset(first, dependents=True)
    assert states(first, sibling, after) == ["ready", "completed", "pending"]


def test_resetting_a_container_resets_all_in_it(tasks, states):
    ids = tasks.submit(plan([], [0], [])).task_ids
    tasks.complete(ids[0])
    tasks.fail(ids[1], "no")
    tasks.cancel(ids[2])
    assert tasks.reset("t1").count == 4
    assert states("t1", *ids) == ["pending", "ready", "pending", "ready"]


def test_a_reset_revokes_a_workers_claim(tasks, worker, states):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    (old,) = worker.take()
    tasks.reset(task_id)
    (new,) = worker.trade([interrupted(old.token)], 1).assignments
    assert worker.trade([old.completed("1")], verify=True).held == {new.token}
    assert (states(task_id), new.attempt) == (["running"], 1)
    assert new.epoch != old.epoch


def test_a_reset_deletes_the_subtasks_that_a_handler_returned(tasks, worker):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    done, left = tasks.add_subtasks(task_id, plan([], job("work"))["subtasks"], token=worker.take()[0].token).task_ids
    tasks.complete(done)
    tasks.reset(task_id)
    assert worker.take_ids() == [task_id]
    with pytest.raises(NotFoundError):
        tasks.get(left)


def test_a_reset_keeps_the_subtasks_that_an_agent_added(tasks):
    task_id = tasks.add("task").id
    added = tasks.add_subtasks(task_id, [{"title": "child"}], token=tasks.claim()[0].claim_token)
    assert tasks.reset(task_id).ids == [task_id, *added.task_ids]
