import pytest

from support.store import job, plan
from taskloom import BlockedError, ConflictError, CycleError, InvalidInputError, NotFoundError, ResultOf

LATER = {"notBefore": "2200-01-01T00:00:00Z"}


def test_an_edit_changes_what_it_names_and_no_more(tasks):
    task = tasks.add("old", description="kept", tags=["a"], dueDate="2030-01-31")
    edited = tasks.update(task.id, title="new", priority="high", clear=["dueDate"]).task
    assert edited == task.model_copy(update={"title": "new", "priority": "high", "due_date": None})


def test_an_edit_is_all_or_nothing(tasks):
    first, second = tasks.submit(plan([], job("work"))).task_ids
    before = tasks.get(second)
    with pytest.raises(BlockedError):
        tasks.update(second, title="new", tags=["a"], note="hello", dependencies=[first], completed=True)
    assert tasks.get(second) == before


def test_a_field_cannot_be_both_set_and_cleared(tasks):
    with pytest.raises(InvalidInputError, match="both set and cleared"):
        tasks.update(tasks.add("task").id, tags=["a"], clear=["tags"])


def test_notes_are_appended_with_their_author(tasks):
    task_id = tasks.add("task").id
    tasks.update(task_id, note="first")
    notes = tasks.set_state(task_id, "running", note="second").task.notes
    assert [(note.by, note.text) for note in notes] == [("ada", "first"), ("ada", "second")]


def test_a_new_handler_or_priority_changes_who_gets_a_task_and_when(tasks, enlist):
    first, second, third, fourth = tasks.submit(plan(*[job("work")] * 4)).task_ids
    tasks.update(first, clear=["executionConfig"])
    tasks.update(second, executionConfig={"handler": "other"})
    tasks.update(fourth, priority="high")
    assert [claim.id for claim in tasks.claim(limit=4)] == [first]
    assert enlist().take_ids() == [fourth, third]
    assert enlist("other").take_ids() == [second]


def test_a_running_task_can_change_its_priority_but_not_its_handler(tasks, worker, states):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    (taken,) = worker.take()
    with pytest.raises(ConflictError, match="handler can't change"):
        tasks.update(task_id, executionConfig={"handler": "other"})
    tasks.update(task_id, priority="low")
    worker.report(taken.completed("1"))
    assert states(task_id) == ["completed"]


def test_a_running_tasks_params_can_be_saved_unchanged_but_not_changed(tasks, worker):
    first, second = tasks.submit(plan({}, job("work", {"v": "old", "from": ResultOf(0)}))).task_ids
    tasks.complete(first, {"a": 1})
    worker.take()
    config = tasks.get(second).execution_config.model_copy(update={"max_attempts": 9})
    assert tasks.update(second, executionConfig=config).task.execution_config == config
    for params in ({"v": "new", "from": ResultOf(first)}, {"v": "old", "from": ResultOf(first, "a")}, None):
        with pytest.raises(ConflictError, match="params can't change"):
            tasks.update(second, executionConfig={"handler": "work", "params": params})


def test_not_before_can_be_set_and_cleared(tasks):
    task_id = tasks.add("task").id
    assert tasks.update(task_id, executionConfig=LATER).task.state == "scheduled"
    assert tasks.update(task_id, clear=["executionConfig"]).task.state == "ready"


def test_a_reference_in_new_params_adds_its_dependency(tasks):
    first, second, third = tasks.submit(plan([], [], [0])).task_ids
    edited = tasks.update(third, executionConfig={"params": {"x": ResultOf(second)}}).task
    assert edited.dependencies == [first, second]


def test_a_task_that_moves_counts_in_its_new_group_and_not_its_old(tasks):
    old, new = tasks.submit(plan([], {"tags": ["a"]})), tasks.submit(plan([]))
    done, moved = old.task_ids
    tasks.complete(done)
    change = tasks.update(moved, groupId=new.group_id)
    assert change.auto_completed == [old.main_task_id]
    assert (change.task.parent_id, change.task.execution_order) == (new.main_task_id, 2)
    assert [row.id for row in tasks.list(groupId=new.group_id, tags=["a"]).tasks] == [moved]
    assert {row.id for row in tasks.status(new.group_id).tasks} == {moved, *new.task_ids}
    assert tasks.complete(new.task_ids[0]).auto_completed == []


def test_a_task_takes_on_a_groups_blockers_and_leaves_them_behind(tasks):
    gate, loose, started = (tasks.add(title).id for title in ("gate", "loose", "started"))
    group = tasks.submit(plan([]))
    tasks.update(group.main_task_id, dependencies=[gate])
    assert tasks.update(loose, groupId=group.group_id).task.blocked_by == [gate]
    left = tasks.update(loose, clear=["groupId"]).task
    assert (left.state, left.group_id) == ("ready", None)
    tasks.start(started)
    with pytest.raises(ConflictError, match="join a group that is blocked"):
        tasks.update(started, groupId=group.group_id)


def test_a_move_that_would_deadlock_is_refused(tasks):
    before, group = tasks.add("before").id, tasks.submit(plan([]))
    after = tasks.add("after", dependencies=[group.main_task_id]).id
    tasks.update(group.main_task_id, dependencies=[before])
    for task_id in (before, after):
        with pytest.raises(CycleError):
            tasks.update(task_id, groupId=group.group_id)


def test_a_move_needs_a_plain_task_and_an_open_group(tasks):
    box, child = tasks.submit(plan([], {"parent": 0})).task_ids
    group = tasks.submit(plan([]))
    with pytest.raises(ConflictError, match="has subtasks"):
        tasks.update(box, groupId=group.group_id)
    with pytest.raises(NotFoundError, match='no group "nowhere"'):
        tasks.update(child, groupId="nowhere")
    tasks.complete(group.task_ids[0])
    with pytest.raises(ConflictError, match="it is completed"):
        tasks.update(child, groupId=group.group_id)
