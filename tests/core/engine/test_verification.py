import pytest

from support.store import elapse, job, plan
from taskloom import ConflictError

CHECKED = {"verificationMethod": "Open the page"}


def test_unverified_work_holds_back_its_dependents_and_holds_no_lease(tasks, states):
    checked, after = tasks.submit(plan(CHECKED, [0])).task_ids
    tasks.complete(checked, "done", token=tasks.claim()[0].claim_token)
    elapse(tasks, 86_400)
    assert states(checked, after) == ["verifying", "pending"]
    change = tasks.verify(checked, "verified", "It loads")
    assert (change.task.result, change.task.verification_notes) == ("done", "It loads")
    assert [row.id for row in change.unblocked] == [after]


def test_a_workers_unverified_result_holds_back_its_container(tasks, worker, states):
    (checked,) = tasks.submit(plan(job("work") | CHECKED)).task_ids
    worker.report(worker.take()[0].completed("1"))
    assert states("t1", checked) == ["running", "verifying"]
    assert tasks.verify(checked).auto_completed == ["t1"]


def test_a_failed_verdict_fails_the_task_and_a_retry_clears_it(tasks):
    task_id = tasks.complete(tasks.add("task", **CHECKED).id).task.id
    task = tasks.verify(task_id, "failed", "It is blank").task
    assert (task.state, task.execution_status.last_error) == ("failed", "It is blank")
    task = tasks.retry(task_id).task
    assert (task.state, task.verification_status, task.verification_notes) == ("ready", "pending", None)


def test_a_verdict_belongs_to_one_attempt(tasks):
    task_id = tasks.complete(tasks.add("task", **CHECKED).id).task.id
    tasks.verify(task_id)
    tasks.update(task_id, completed=False)
    assert tasks.complete(task_id).task.state == "verifying"


def test_a_verdict_needs_a_method_and_finished_work(tasks):
    with pytest.raises(ConflictError, match="no verification method"):
        tasks.verify(tasks.complete(tasks.add("plain").id).task.id)
    with pytest.raises(ConflictError, match="Complete it first"):
        tasks.verify(tasks.add("open", **CHECKED).id)


def test_a_main_task_with_a_method_awaits_its_own_verdict(tasks, states):
    (child,) = tasks.submit(plan([]) | {"mainTask": {"title": "Main", **CHECKED}}).task_ids
    assert tasks.complete(child).auto_completed == []
    assert tasks.verify("t1", "failed", "Not live").task.execution_status.last_error == "Not live"
    assert states("t1") == ["failed"]
    tasks.retry("t1")
    assert states("t1") == ["verifying"]
    tasks.verify("t1")
    assert states("t1") == ["completed"]


def test_a_containers_verdict_and_its_notes_go_when_a_child_is_redone(tasks):
    (child,) = tasks.submit(plan([]) | {"mainTask": {"title": "Main", **CHECKED}}).task_ids
    tasks.complete(child)
    tasks.verify("t1", "failed", "Not live")
    tasks.reset(child)
    tasks.complete(child)
    main = tasks.get("t1")
    assert (main.state, main.verification_status, main.verification_notes) == ("verifying", "pending", None)
    assert tasks.verify("t1").task.execution_status.last_error is None


def test_a_method_set_on_a_completed_task_reopens_it_until_the_method_is_cleared(tasks, states):
    first, second = tasks.submit(plan([], [0])).task_ids
    tasks.complete(first)
    tasks.update(first, CHECKED)
    assert states(first, second) == ["verifying", "pending"]
    tasks.update(first, clear=["verificationMethod"])
    assert states(first, second) == ["completed", "ready"]


def test_a_verdict_cannot_be_withdrawn_once_a_dependent_has_started(tasks):
    first, second = tasks.submit(plan(CHECKED, [0])).task_ids
    tasks.update(first, completed=True, verificationStatus="verified")
    tasks.start(second)
    for changes in ({"verificationStatus": "failed"}, {"verificationStatus": "pending"}, {"verificationMethod": "New"}):
        with pytest.raises(ConflictError, match="resetDependents"):
            tasks.update(first, changes)


def test_a_group_names_a_rejected_container_at_any_depth_as_its_cause(tasks):
    group = tasks.submit(plan(CHECKED, {"parent": 0}))
    parent, child = group.task_ids
    tasks.complete(child)
    tasks.verify(parent, "failed", "Not live")
    assert [row.id for row in tasks.status(group.group_id).root_causes] == [parent]
