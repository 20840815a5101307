import pytest

from support.store import elapse, job, jump, plan
from taskloom import StaleClaimError
from taskloom_core.store.sweeper import sweep


def test_an_agents_claim_lapses_after_thirty_minutes_as_a_lost_attempt(tasks, states, endings):
    task_id = tasks.add("task").id
    tasks.claim()
    elapse(tasks, 1790)
    assert states(task_id) == ["running"]
    elapse(tasks, 10)
    assert (states(task_id), endings(task_id)) == (["ready"], [(1, "lost")])
    assert tasks.claim()[0].execution_status.attempts == 2


def test_a_call_with_the_token_renews_the_claim(tasks, endings):
    task_id = tasks.add("task").id
    (claim,) = tasks.claim(leaseSeconds=100)
    for _ in range(3):
        elapse(tasks, 90)
        tasks.set_state(task_id, "running", token=claim.claim_token)
    assert endings(task_id) == []
    elapse(tasks, 100)
    assert endings(task_id) == [(1, "lost")]


def test_a_lapsed_claim_that_nobody_took_is_taken_up_again_on_the_same_terms(tasks, states):
    task_id = tasks.add("task").id
    (claim,) = tasks.claim(agent="bob", leaseSeconds=100)
    elapse(tasks, 100)
    status = tasks.set_state(task_id, "running", token=claim.claim_token).task.execution_status
    assert (status.state, status.attempts, status.claimed_by) == ("running", 1, "bob")
    assert [held.id for held in tasks.resume("bob").claims] == [task_id]
    elapse(tasks, 100)
    assert states(task_id) == ["ready"]


def test_a_task_that_was_simply_started_never_expires(tasks, states):
    task_id = tasks.start(tasks.add("task").id).task.id
    elapse(tasks, 365 * 86_400)
    assert states(task_id) == ["running"]


@pytest.mark.parametrize("retried", [True, False])
def test_a_late_result_is_accepted_if_nobody_has_taken_the_task(tasks, retried):
    task_id = tasks.add("task", executionConfig={"retryOnFailure": retried}).id
    (claim,) = tasks.claim(agent="bob")
    elapse(tasks, 1800)
    task = tasks.complete(task_id, "late", token=claim.claim_token).task
    assert (task.state, task.result, task.execution_status.attempts) == ("completed", "late", 1)
    assert task.history[-1].by == "bob"


def test_a_late_result_is_refused_once_another_agent_has_claimed(tasks):
    task_id = tasks.add("task").id
    (old,) = tasks.claim()
    elapse(tasks, 1800)
    (new,) = tasks.claim(agent="eve")
    with pytest.raises(StaleClaimError, match="running for eve"):
        tasks.complete(task_id, "old", token=old.claim_token)
    tasks.complete(task_id, "new", token=new.claim_token)
    with pytest.raises(StaleClaimError):
        tasks.complete(task_id, "old", token=old.claim_token)
    assert tasks.get(task_id).result == "new"


def test_a_late_result_is_refused_once_the_task_is_blocked_again(tasks):
    first, second = tasks.submit(plan([], [0])).task_ids
    tasks.complete(first)
    (claim,) = tasks.claim()
    elapse(tasks, 1800)
    tasks.reset(first)
    with pytest.raises(StaleClaimError):
        tasks.complete(second, token=claim.claim_token)


def test_a_claim_finds_lapsed_work_where_nothing_sweeps(tasks):
    task_id = tasks.add("task").id
    tasks.claim(leaseSeconds=1)
    jump(tasks, 2)
    assert [claim.id for claim in tasks.claim(request_id="again")] == [task_id]


def test_a_workers_lease_lasts_while_it_is_renewed(tasks, worker, states, endings):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    worker.take()
    for _ in range(3):
        elapse(tasks, 7)
        assert worker.renew().running == 1
    elapse(tasks, 10)
    assert (states(task_id), endings(task_id)) == (["ready"], [(1, "lost")])
    assert not worker.renew().alive
    assert worker.take() == []


def test_a_workers_late_result_counts_only_until_another_takes_the_task(tasks, enlist, states):
    ids = tasks.submit(plan(job("work"), job("work"))).task_ids
    slow = enlist()
    held = slow.take(2)
    elapse(tasks, 10)
    (retaken,) = enlist().take_ids(1)
    slow.report(*[taken.completed('"late"') for taken in held])
    assert states(*ids) == ["running" if task_id == retaken else "completed" for task_id in ids]


@pytest.mark.parametrize(("config", "runs"), [({"maxAttempts": 1}, 3), ({"retryOnFailure": False}, 1)])
def test_losses_have_their_own_cap(tasks, enlist, states, endings, config, runs):
    (task_id,) = tasks.submit(plan(job("work", **config))).task_ids
    while (worker := enlist()).take():
        worker.retire("Its process died.")
    assert (states(task_id), endings(task_id)) == (["failed"], [(number + 1, "lost") for number in range(runs)])


def test_after_an_outage_every_worker_has_one_more_term(tasks, enlist, states):
    ids = tasks.submit(plan(job("work"), job("work"))).task_ids
    alive, dead = enlist(), enlist()
    alive.take()
    dead.take()
    sweep(tasks.engine)
    jump(tasks, 3600)
    sweep(tasks.engine)
    elapse(tasks, 6)
    assert states(*ids) == ["running", "running"]
    assert alive.renew().alive
    elapse(tasks, 5)
    assert states(*ids) == ["running", "ready"]


def test_after_an_outage_an_agent_has_one_more_term(tasks, states):
    task_id = tasks.add("task").id
    tasks.claim(leaseSeconds=100)
    jump(tasks, 3600)
    sweep(tasks.engine)
    elapse(tasks, 90)
    assert states(task_id) == ["running"]
    elapse(tasks, 10)
    assert states(task_id) == ["ready"]
