"""What a container keeps, and what it drops, when it is reopened, emptied or imported."""

import pytest

from support.store import job, plan
from taskloom import ConflictError, Orchestrator
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.claiming.worker_session import interrupted
from taskloom_core.store.engine import Engine

CHECKED = {"verificationMethod": "look"}


def imported(tasks):
    copy = Orchestrator(Engine(tasks.engine.server, "copy"), "ada")
    importing.run(copy.engine, export_file.read(export_file.export(tasks.engine)))
    return copy


def test_a_container_completed_by_hand_and_then_cancelled_cannot_finish_while_blocked(tasks, states):
    main = tasks.submit(plan() | {"mainTask": {"title": "Main", **CHECKED}}).main_task_id
    tasks.complete(main)
    tasks.cancel(main)
    tasks.update(main, dependencies=[tasks.add("first").id])
    tasks.retry(main)
    assert states(main) == ["pending"]


def test_a_container_that_has_reopened_is_cancelled_with_its_last_child(tasks, states):
    done, dropped = tasks.submit(plan([], [])).task_ids
    tasks.complete(done)
    tasks.cancel(dropped)
    tasks.delete(done)
    tasks.retry(dropped)
    tasks.update("t1", dependencies=[tasks.add("first").id])
    tasks.cancel(dropped)
    assert states("t1") == ["cancelled"]


@pytest.mark.parametrize(("index", "changes"), [(0, {"completed": False}), (0, CHECKED), (1, CHECKED)])
def test_work_that_reopens_revives_its_cancelled_containers(tasks, states, index, changes):
    ids = tasks.submit(plan([], {"parent": 0}, [])).task_ids
    tasks.complete(ids[1])
    tasks.cancel("t1")
    tasks.update(ids[index], changes)
    assert states("t1") == ["running"]


def test_a_rejected_container_that_becomes_work_again_drops_its_verdict(tasks):
    parent, child = tasks.submit(plan(CHECKED, {"parent": 0})).task_ids
    tasks.complete(child)
    tasks.verify(parent, "failed")
    tasks.cancel(parent)
    tasks.delete(child)
    assert tasks.get(parent).verification_status == "pending"


def test_one_edit_can_complete_a_container_and_give_its_verdict(tasks):
    main = tasks.submit(plan() | {"mainTask": {"title": "Main", **CHECKED}}).main_task_id
    assert tasks.update(main, completed=True, verificationStatus="verified").task.state == "completed"
    with pytest.raises(ConflictError, match="Complete it first"):
        tasks.update(main, completed=False, verificationStatus="failed")


def test_a_task_made_ready_before_its_time_is_imported_ready(tasks):
    (early,) = tasks.submit(plan(job("work", notBefore="2200-01-01T00:00:00Z"))).task_ids
    tasks.set_state(early, "ready")
    assert imported(tasks).get(early).state == "ready"


def test_an_imported_container_is_not_taken_for_a_workers_attempt(tasks):
    (parent,) = tasks.submit(plan(job("work"))).task_ids
    tasks.start(parent)
    (child,) = tasks.add_subtasks(parent, [{"title": "part"}]).task_ids
    copy = imported(tasks)
    copy.delete(child)
    assert copy.start(parent).task.execution_status.attempts == 2


def test_an_imported_workers_attempt_costs_nothing_after_a_reset(tasks, worker):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    (old,) = worker.take()
    tasks.reset(task_id)
    assert worker.trade([interrupted(old.token)], 1).assignments
    assert imported(tasks).start(task_id).task.execution_status.attempts == 1


def test_a_reopened_container_is_imported_open(tasks):
    (child,) = tasks.submit(plan([])).task_ids
    tasks.complete(child)
    tasks.update("t1", completed=False)
    tasks.reset(child)
    assert imported(tasks).complete(child).auto_completed == []
