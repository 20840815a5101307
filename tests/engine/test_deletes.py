import pytest

from orchestrator import ConflictError, NotFoundError
from support.store import elapse, job, plan


def test_deleting_an_unfinished_dependency_needs_force_and_says_what_it_released(tasks):
    first, second = tasks.submit(plan([], [0])).task_ids
    with pytest.raises(ConflictError, match=f"{second} .* depends on {first} .* force"):
        tasks.delete(first)
    deletion = tasks.delete(first, force=True)
    assert (deletion.ids, [row.id for row in deletion.unblocked]) == ([first], [second])
    assert tasks.get(second).dependencies is None


def test_a_completed_dependency_needs_no_force_and_releases_nothing(tasks):
    done, other, join = tasks.submit(plan([], [], [0, 1])).task_ids
    tasks.complete(done)
    tasks.delete(done)
    assert tasks.get(join).blocked_by == [other]


def test_deleting_a_container_needs_force_and_leaves_nothing_of_it(tasks, worker):
    rich = {"tags": ["a"], "description": "text", "parent": 0}
    group = tasks.submit(plan([], rich, job("work", {"x": 1}), job("work"), groupId="release"))
    tasks.set_state(group.task_ids[1], "failed", error="no", note="tried")
    (taken,) = worker.take()
    with pytest.raises(ConflictError, match="has subtasks"):
        tasks.delete("t1")
    assert tasks.delete("t1", force=True).ids == ["t1", *group.task_ids]
    assert worker.trade([taken.completed("1")], 5).assignments == []
    assert tasks.list().tasks == tasks.list(tags=["a"]).tasks == tasks.overview().groups == []
    with pytest.raises(NotFoundError, match="release"):
        tasks.status("release")
    assert tasks.submit(plan([], groupId="release")).main_task_id == "t6"


def test_deleting_the_last_open_child_completes_the_container(tasks):
    done, left = tasks.submit(plan([], [])).task_ids
    tasks.complete(done)
    assert tasks.delete(left).auto_completed == ["t1"]


def test_deleting_a_child_never_reopens_a_completed_container(tasks, states):
    box, child = tasks.submit(plan([], {"parent": 0})).task_ids
    tasks.complete(child)
    for task_id in (child, box):
        tasks.delete(task_id)
        assert states("t1") == ["completed"]


def test_an_open_container_that_loses_its_only_child_is_work_again(tasks, states):
    box, child = tasks.submit(plan([], {"parent": 0})).task_ids
    tasks.delete(child)
    assert states(box) == ["ready"]


def test_finished_tasks_and_results_are_kept(tasks):
    task_id = tasks.complete(tasks.add("task").id, "kept").task.id
    elapse(tasks, 365 * 86_400)
    assert tasks.get(task_id).result == "kept"
    expiring = [key for key in tasks.engine.redis.keys("taskloom:*") if tasks.engine.redis.ttl(key) > 0]
    assert all(b":request:" in key for key in expiring)
