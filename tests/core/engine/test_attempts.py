from datetime import UTC, datetime, timedelta

import pytest

from support.store import elapse, job, plan
from taskloom import StaleClaimError
from taskloom_core.claiming.worker_session import interrupted


def test_attempts_is_the_number_of_the_current_or_last_attempt(tasks, endings):
    task = tasks.add("task")
    changes = [tasks.start(task.id), tasks.fail(task.id, "no"), tasks.retry(task.id), tasks.start(task.id)]
    assert [task.execution_status.attempts, *(c.task.execution_status.attempts for c in changes)] == [0, 1, 1, 2, 2]
    assert tasks.complete(task.id).task.execution_status.last_error is None
    assert endings(task.id) == [(1, "failed"), (2, "completed")]


def test_an_agents_failure_stays_failed(tasks, states):
    task_id = tasks.add("task").id
    tasks.fail(task_id, "no", token=tasks.claim()[0].claim_token)
    elapse(tasks, 86_400)
    assert states(task_id) == ["failed"]


def test_giving_a_task_back_costs_no_attempt(tasks):
    task_id = tasks.add("task").id
    tasks.set_state(task_id, "pending", token=tasks.claim()[0].claim_token)
    assert tasks.claim()[0].execution_status.attempts == 1


@pytest.mark.parametrize(
    ("config", "runs"), [({}, 3), ({"maxAttempts": 5}, 5), ({"maxAttempts": 1}, 1), ({"retryOnFailure": False}, 1)]
)
def test_a_handlers_failure_is_retried_until_its_attempts_are_spent(tasks, enlist, endings, config, runs):
    (task_id,) = tasks.submit(plan(job("work", **config))).task_ids
    while taken := (worker := enlist()).take():
        worker.report(taken[0].failed(f"error {taken[0].attempt}", "Traceback", True))
        elapse(tasks, 300)
    task = tasks.get(task_id)
    assert (task.state, task.execution_status.last_error) == ("failed", f"error {runs}")
    assert endings(task_id) == [(number + 1, "failed") for number in range(runs)]
    assert (task.history[0].by, task.history[0].traceback) == ("worker-1", "Traceback")


def test_backoff_doubles_and_has_jitter(tasks, enlist):
    ids = tasks.submit(plan(*[job("work", maxAttempts=9)] * 4)).task_ids
    for longest in (1, 2, 4):
        worker = enlist()
        worker.report(*[taken.failed("no", None, True) for taken in worker.take(4)])
        waiting = [tasks.get(task_id) for task_id in ids]
        delays = {(task.execution_status.scheduled_for - task.history[-1].ended_at).total_seconds() for task in waiting}
        assert len(delays) > 1
        assert all(longest / 2 <= delay <= longest for delay in delays)
        elapse(tasks, longest)


def test_a_handler_can_choose_its_delay_or_decline_a_retry(tasks, worker, states):
    ids = tasks.submit(plan(job("work"), job("work"))).task_ids
    later, never = worker.take(2)
    worker.report(later.failed("busy", None, 60), never.failed("bad input", None, False))
    elapse(tasks, 50)
    assert states(*ids) == ["scheduled", "failed"]
    elapse(tasks, 10)
    assert states(*ids) == ["ready", "failed"]


def test_a_retry_by_hand_gives_a_new_allowance_of_attempts(tasks, worker, states):
    (task_id,) = tasks.submit(plan(job("work", maxAttempts=2))).task_ids
    for expected in ("scheduled", "failed", "scheduled"):
        worker.report(worker.take()[0].failed("no", None, 60))
        assert states(task_id) == [expected]
        tasks.retry(task_id)


def test_not_before_holds_a_task_even_when_its_dependencies_are_done(tasks, states):
    moment = (datetime.now(UTC) + timedelta(hours=1)).replace(microsecond=0)
    first, second = tasks.submit(plan([], job("work", None, [0], notBefore=moment))).task_ids
    tasks.complete(first)
    assert tasks.get(second).execution_status.scheduled_for == moment
    elapse(tasks, 3500)
    assert states(second) == ["scheduled"]
    elapse(tasks, 100)
    assert states(second) == ["ready"]


def test_an_orderly_shutdown_costs_nothing(tasks, enlist, endings):
    (task_id,) = tasks.submit(plan(job("work", maxAttempts=1))).task_ids
    for _ in range(2):
        worker = enlist()
        worker.report(interrupted(worker.take()[0].token))
        worker.take()
        worker.retire()
    assert endings(task_id) == [(1, "interrupted")] * 4
    assert enlist().take()[0].attempt == 1


def test_an_interrupted_task_that_must_not_run_twice_fails(tasks, worker):
    (task_id,) = tasks.submit(plan(job("work", retryOnFailure=False))).task_ids
    worker.take()
    worker.retire()
    status = tasks.get(task_id).execution_status
    assert status.state == "failed"
    assert "retryOnFailure" in status.last_error


def test_a_timeout_fails_its_own_attempt_and_costs_its_neighbour_nothing(tasks, worker, states, endings):
    ids = tasks.submit(plan(job("work", timeoutSeconds=1.5), job("work"))).task_ids
    slow, neighbour = worker.take(2)
    assert (slow.timeout_ms, neighbour.timeout_ms) == (1500, None)
    worker.report(slow.failed("Timed out.", None, True))
    worker.retire()
    assert states(*ids) == ["scheduled", "ready"]
    assert [endings(task_id) for task_id in ids] == [[(1, "failed")], [(1, "interrupted")]]


def test_only_the_current_attempt_shows_progress(tasks, worker):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    (old,) = worker.take()
    tasks.reset(task_id)
    worker.report(interrupted(old.token))
    worker.show_progress(worker.take()[0], "half")
    worker.show_progress(old, "stale")
    assert tasks.get(task_id).execution_status.progress == "half"


def test_a_delay_that_a_handler_asked_for_does_not_lengthen_the_backoff(tasks, worker):
    [task_id] = tasks.submit(plan(job("work", maxAttempts=20))).task_ids
    for _ in range(9):
        worker.report(worker.take()[0].failed("Later.", None, 0.05))
        elapse(tasks, 1)
    worker.report(worker.take()[0].failed("Broken.", None, True))
    elapse(tasks, 1.01)
    assert tasks.get(task_id).state == "ready"


@pytest.mark.parametrize("ending", ["reports", "retires"])
def test_a_revoked_task_is_not_started_again_until_its_worker_has_stopped_it(tasks, enlist, ending):
    [task_id], old, new = tasks.submit(plan(job("work"))).task_ids, enlist(), enlist()
    [first] = old.take()
    tasks.reset(task_id)
    assert (new.take(), old.trade(verify=True).revoked) == ([], {first.token})
    old.report(interrupted(first.token)) if ending == "reports" else old.retire()
    elapse(tasks, 1)
    assert (new.take_ids(), old.trade(verify=True).revoked) == ([task_id], set())


def test_a_workers_lapsed_token_starts_no_attempt(tasks, worker):
    [task_id] = tasks.submit(plan(job("work"))).task_ids
    [taken] = worker.take()
    elapse(tasks, 11)
    worker.add_note(taken, "Still here.")
    with pytest.raises(StaleClaimError):
        tasks.set_state(task_id, "running", token=taken.token)
    assert (tasks.get(task_id).state, tasks.get(task_id).notes[0].text) == ("ready", "Still here.")
