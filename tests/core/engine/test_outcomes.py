from rq import Worker

from support.store import job, plan


def test_a_group_waits_while_only_an_agent_can_move_it(tasks):
    group = tasks.submit(plan([], [0]))
    first, second = group.task_ids
    status = tasks.status(group.group_id)
    assert (status.outcome, [row.id for row in status.waiting_for]) == ("waiting", [first])
    assert "ready for an agent" in status.reason
    assert {state: count for state, count in status.counts.items() if count} == {"ready": 1, "pending": 1}
    tasks.start(first)
    assert tasks.status(group.group_id).outcome == "running"
    tasks.complete(first, 1)
    tasks.complete(second, 2)
    status = tasks.status(group.group_id)
    assert (status.outcome, status.reason, status.main_task.result) == ("completed", None, [1, 2])


def test_a_group_waits_for_a_verdict(tasks):
    group = tasks.submit(plan({"verificationMethod": "look"}))
    tasks.complete(group.task_ids[0])
    status = tasks.status(group.group_id)
    assert (status.outcome, status.reason) == ("waiting", 't2 "step 0" awaits a verdict.')


def test_a_group_fails_once_nothing_else_in_it_can_move(tasks, worker):
    group = tasks.submit(plan([], [0], job("work")))
    tasks.fail(group.task_ids[0], "disk full")
    worker.report(worker.take()[0].failed("busy", None, 60))
    assert tasks.status(group.group_id).outcome == "running"
    tasks.cancel(group.task_ids[2])
    status = tasks.status(group.group_id)
    reason = 't2 "step 0" failed (disk full). The task has the whole error. Mend the cause and retry it, or skip it.'
    assert (status.outcome, status.reason) == ("failed", reason)


def test_a_group_behind_something_cancelled_is_stalled_until_it_is_cancelled_itself(tasks):
    group = tasks.submit(plan([], [0]))
    tasks.cancel(group.task_ids[0])
    status = tasks.status(group.group_id)
    assert status.outcome == "stalled"
    assert 't2 "step 0" was cancelled' in status.reason
    tasks.cancel(group.main_task_id)
    assert tasks.status(group.group_id).outcome == "cancelled"


def test_a_group_behind_another_follows_it_and_stalls_when_it_fails(tasks):
    other = tasks.submit(plan([], [0]))
    group = tasks.submit(plan([other.main_task_id]))
    assert tasks.status(group.group_id).outcome == "waiting"
    tasks.start(other.task_ids[0])
    assert tasks.status(group.group_id).outcome == "running"
    tasks.fail(other.task_ids[0], "disk full")
    status = tasks.status(group.group_id)
    assert (status.outcome, [row.id for row in status.root_causes]) == ("stalled", other.task_ids[:1])


def test_a_handler_that_no_live_worker_offers_is_named(tasks):
    group = tasks.submit(plan(job("work")))
    assert '"work"' in group.warnings[0]
    status = tasks.status(group.group_id)
    assert (status.outcome, status.missing_handlers) == ("running", ["work"])
    Worker(["default.work.medium"], connection=tasks.engine.redis).register_birth()
    assert tasks.status(group.group_id).reason is None
    assert [(handler.name, handler.live_workers, handler.waiting) for handler in tasks.handlers()] == [("work", 1, 1)]


def test_chosen_tasks_have_an_outcome_of_their_own(tasks):
    first, second, apart = tasks.submit(plan([], [0], [])).task_ids
    tasks.complete(apart)
    tasks.fail(first, "no")
    outcomes = [tasks.status(ids).outcome for ids in ([apart], [apart, first], [second])]
    assert outcomes == ["completed", "failed", "stalled"]


def test_a_wait_ends_with_the_outcome_or_the_time(tasks, worker):
    group = tasks.submit(plan(job("work")))
    (taken,) = worker.take()
    assert tasks.wait(group.group_id, 0.01).outcome == "running"
    status = tasks.wait(group.group_id, 30, on_progress=lambda _: worker.report(taken.completed("1")))
    assert status.outcome == "completed"


def test_a_failure_is_named_however_many_tasks_were_cancelled_before_it(tasks):
    group = tasks.submit(plan(*[[]] * 30))
    for task_id in group.task_ids[:-1]:
        tasks.cancel(task_id)
    tasks.fail(group.task_ids[-1], "no space left")
    assert "no space left" in tasks.status(group.group_id).reason
