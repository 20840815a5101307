import pytest

from support.store import job, plan
from taskloom import ConflictError, InvalidInputError

CHILD = [{"title": "child"}]


def test_the_last_child_completes_every_level_and_releases_their_dependents(tasks):
    group = tasks.submit(plan([], {"parent": 0}, {"parent": 1}))
    outer, inner, leaf = group.task_ids
    after = tasks.add("after", dependencies=[group.main_task_id]).id
    change = tasks.complete(leaf)
    assert sorted(change.auto_completed) == [group.main_task_id, outer, inner]
    assert [row.id for row in change.unblocked] == [after]


def test_a_workers_result_completes_the_container_too(tasks, worker):
    group = tasks.submit(plan(job("work")))
    worker.report(worker.take()[0].completed("7"))
    assert tasks.get(group.main_task_id).result == [7]


def test_a_containers_result_lists_its_childrens_in_order(tasks):
    group = tasks.submit(plan([], [], {"parent": 1}, {"parent": 1}))
    for task_id in reversed([group.task_ids[0], *group.task_ids[2:]]):
        tasks.complete(task_id, task_id)
    assert tasks.get(group.main_task_id).result == ["t2", ["t4", "t5"]]


def test_a_container_is_never_offered_as_work(tasks):
    box, child = tasks.submit(plan([], {"parent": 0})).task_ids
    assert [row.id for row in tasks.ready().tasks] == [child]
    for action in (tasks.start, lambda task_id: tasks.claim(todoId=task_id), lambda task_id: tasks.fail(task_id, "no")):
        with pytest.raises(ConflictError, match="is a container"):
            action(box)


def test_a_container_is_pending_until_a_child_starts(tasks, states):
    first, _ = tasks.submit(plan([], [0])).task_ids
    assert states("t1") == ["pending"]
    tasks.start(first)
    assert states("t1") == ["running"]
    tasks.complete(first)
    assert states("t1") == ["running"]


def test_a_container_fails_only_once_nothing_in_it_can_move(tasks, states):
    broken, _, other = tasks.submit(plan([], [0], [])).task_ids
    tasks.fail(broken, "no")
    assert states("t1") == ["running"]
    tasks.complete(other)
    assert states("t1") == ["failed"]
    tasks.retry("t1")
    assert states("t1", broken, other) == ["running", "ready", "completed"]


def test_a_cancelled_child_leaves_its_container_cancelled_until_it_is_skipped(tasks, states):
    done, dropped = tasks.submit(plan([], [])).task_ids
    tasks.complete(done)
    assert (tasks.cancel(dropped).auto_completed, states("t1")) == ([], ["cancelled"])
    assert tasks.skip(dropped).auto_completed == ["t1"]


def test_a_container_whose_children_are_all_cancelled_is_cancelled(tasks, states):
    for task_id in tasks.submit(plan([], [])).task_ids:
        tasks.cancel(task_id)
    assert states("t1") == ["cancelled"]


def test_completing_a_container_by_hand_is_refused_while_children_are_open(tasks):
    (child,) = tasks.submit(plan([])).task_ids
    with pytest.raises(ConflictError, match=f'waits for {child} "step 0"'):
        tasks.complete("t1")


def test_an_empty_group_stays_open_until_it_is_completed_by_hand(tasks, states):
    tasks.submit(plan())
    assert states("t1") == ["pending"]
    assert tasks.complete("t1").task.completed


def test_subtasks_make_a_ready_task_a_container(tasks, states):
    parent, after = tasks.submit(plan([], [0])).task_ids
    (child,) = tasks.add_subtasks(parent, CHILD).task_ids
    assert [row.id for row in tasks.ready().tasks] == [child]
    tasks.complete(child)
    assert states(parent, after) == ["completed", "ready"]


def test_subtasks_of_a_blocked_task_are_blocked(tasks):
    first, second = tasks.submit(plan([], [0])).task_ids
    assert tasks.get(tasks.add_subtasks(second, CHILD).task_ids[0]).blocked_by == [first]


def test_subtasks_for_a_claimed_task_need_its_token_and_free_the_claim(tasks, endings):
    parent = tasks.add("parent").id
    (claim,) = tasks.claim()
    with pytest.raises(ConflictError, match="claimToken"):
        tasks.add_subtasks(parent, CHILD)
    tasks.add_subtasks(parent, CHILD, token=claim.claim_token)
    assert tasks.resume().claims == []
    assert endings(parent) == [(1, "expanded")]


def test_subtasks_free_a_workers_slot(tasks, enlist):
    worker = enlist(limits={"work": {"concurrency": 1}})
    tasks.submit(plan(job("work")))
    (parent,) = worker.take()
    added = tasks.add_subtasks(parent.task_id, plan(job("work"))["subtasks"], token=parent.token)
    assert worker.take_ids() == added.task_ids


def test_a_completed_container_takes_no_subtasks_until_it_is_reopened(tasks, states):
    group = tasks.submit(plan([]))
    tasks.complete(group.task_ids[0])
    with pytest.raises(ConflictError, match="Reopen"):
        tasks.add_subtasks("t1", CHILD)
    with pytest.raises(ConflictError, match="Reopen"):
        tasks.add("late", groupId=group.group_id)
    assert not tasks.update("t1", completed=False).task.completed
    tasks.complete(tasks.add("late", groupId=group.group_id).id)
    assert states("t1") == ["completed"]


def test_a_parent_cannot_name_a_handler(tasks):
    with pytest.raises(InvalidInputError, match="handler would never run"):
        tasks.submit(plan(job("work"), {"parent": 0}))


def test_nesting_has_a_limit(tasks):
    with pytest.raises(InvalidInputError, match="limit is 128"):
        tasks.submit(plan([], *[{"parent": index} for index in range(128)]))


def test_subtasks_wait_for_their_containers_time(tasks):
    group = tasks.submit(plan({"executionConfig": {"notBefore": "2100-01-01T00:00:00Z"}}, {"parent": 0}))
    assert tasks.get(group.task_ids[1]).state == "scheduled"
    with pytest.raises(ConflictError, match="Set notBefore on those"):
        tasks.update(group.task_ids[0], executionConfig={"notBefore": "2101-01-01T00:00:00Z"})
