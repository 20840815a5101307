import pytest

from support.store import elapse, job, plan
from taskloom import ConflictError, InvalidInputError, NotFoundError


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


def test_dependents_inherit_a_deleted_tasks_dependencies(tasks, states):
    migrate, smoke, deploy = tasks.submit(plan([], [0], [1])).task_ids
    assert tasks.delete(smoke, force=True).unblocked == []
    assert (tasks.get(deploy).dependencies, states(deploy)) == ([migrate], ["pending"])
    assert [row.id for row in tasks.complete(migrate).unblocked] == [deploy]


def test_dependents_inherit_what_a_deleted_task_waited_for_through_containers_and_deleted_neighbours(tasks):
    keyed = {
        "a": {},
        "b": {},
        "c": {},
        "unrelated": {},
        "stage": {"dependencies": ["a"]},
        "doomed": {"parent": "stage", "dependencies": ["b"]},
        "first": {"parent": "doomed", "dependencies": ["c"]},
        "second": {"parent": "doomed", "dependencies": ["first"]},
        "third": {"parent": "doomed", "dependencies": ["unrelated"]},
        "inside": {"parent": "stage", "dependencies": ["second", "b"]},
        "outside": {"dependencies": ["second"]},
    }
    ids = dict(
        zip(keyed, tasks.submit(plan(*({"key": key, **rest} for key, rest in keyed.items()))).task_ids, strict=True)
    )
    tasks.delete(ids["doomed"], force=True)
    assert sorted(tasks.get(ids["inside"]).dependencies) == [ids["b"], ids["c"]]
    assert sorted(tasks.get(ids["outside"]).dependencies) == [ids["a"], ids["b"], ids["c"]]


@pytest.mark.parametrize("tasks", ["redis"], indirect=True)
def test_a_deletion_that_would_hand_on_too_many_dependencies_is_refused(tasks):
    group = tasks.submit(plan(*[[]] * 1_001, list(range(1_001)), *[[1_001]] * 1_000))
    with pytest.raises(InvalidInputError, match="limit of 1000000"):
        tasks.delete(group.task_ids[1_001], force=True)
    assert tasks.get(group.task_ids[-1]).dependencies == [group.task_ids[1_001]]


def test_what_waits_for_a_container_inherits_the_dependencies_of_a_task_that_is_deleted_from_it(tasks, states):
    inside = [{"parent": 1}, {"parent": 1, "dependencies": [0, 2]}]
    migrate, checks, lint, smoke, deploy = tasks.submit(plan({}, {}, *inside, [1])).task_ids
    tasks.complete(lint)
    tasks.delete(smoke)
    assert (tasks.get(deploy).dependencies, states(checks, deploy)) == ([checks, migrate], ["completed", "pending"])
