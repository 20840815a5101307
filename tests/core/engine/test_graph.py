import pytest

from support.store import plan
from taskloom import BlockedError, ConflictError, CycleError, InvalidInputError, NotFoundError


def test_a_chain_is_offered_one_step_at_a_time(tasks):
    group = tasks.submit(plan([], [0], [1]))
    for task_id in group.task_ids:
        assert [row.id for row in tasks.ready().tasks] == [task_id]
        tasks.complete(task_id)
    assert tasks.get(group.main_task_id).completed


def test_a_join_is_released_by_the_last_of_its_dependencies(tasks):
    left, right, join = tasks.submit(plan([], [], [0, 1])).task_ids
    assert tasks.complete(left).unblocked == []
    assert tasks.get(join).blocked_by == [right]
    assert [(row.id, row.state) for row in tasks.complete(right).unblocked] == [(join, "ready")]


def test_a_reference_is_a_key_an_index_or_a_stored_id_and_may_point_forward(tasks):
    stored = tasks.add("stored").id
    ids = tasks.submit(plan(["last", 1, "2", stored, 3], [], [], {"key": "last"})).task_ids
    assert sorted(tasks.get(ids[0]).dependencies) == [stored, *ids[1:]]


def test_a_completed_dependency_does_not_block(tasks):
    done = tasks.complete(tasks.add("done").id).task.id
    assert tasks.add("next", dependencies=[done]).state == "ready"


def test_ids_are_never_reused(tasks):
    tasks.delete(tasks.add("first").id)
    assert tasks.add("second").id == "t2"


@pytest.mark.parametrize(
    ("subtasks", "error", "message"),
    [
        ([[0]], CycleError, '"step 0" -> .*"step 0"'),
        ([[1], [2], [0]], CycleError, '"step 0" -> .*"step 1" -> .*"step 2" -> .*"step 0"'),
        ([[], {"parent": 0, "dependencies": [0]}], CycleError, "A container waits for its subtasks"),
        ([[1], {"parent": 0}], CycleError, "step 1"),
        ([{"parent": 1}, {"parent": 0}], CycleError, "step 1"),
        ([[], [], {"parent": 0, "dependencies": [1]}, {"parent": 1, "dependencies": [0]}], CycleError, "step 3"),
        ([{"key": "build"}, ["biuld"]], InvalidInputError, 'step 1.*"biuld".*Did you mean "build"'),
        ([[], [2]], InvalidInputError, "no subtask 2"),
        ([[], [-1]], InvalidInputError, "no subtask -1"),
        ([[], ["t99"]], NotFoundError, "t99"),
        ([[], ["t1"]], NotFoundError, "t1"),
        ([{"key": "a"}, {"key": "a"}], InvalidInputError, 'share the key "a"'),
    ],
)
def test_a_plan_with_a_cycle_or_a_bad_reference_is_refused_and_stores_nothing(tasks, subtasks, error, message):
    with pytest.raises(error, match=message):
        tasks.submit(plan(*subtasks))
    assert {key for key in tasks.engine.redis.scan_iter() if b":request:" not in key} <= {b"taskloom:default:meta"}
    assert tasks.add("first").id == "t1"


def test_the_same_named_plan_gives_the_same_group_and_another_plan_is_refused(tasks):
    group = tasks.submit(plan([], [0], groupId="release"))
    assert tasks.submit(plan([], [0], groupId="release")) == group.model_copy(update={"created": False})
    with pytest.raises(ConflictError, match=r'"release" already exists with a different plan'):
        tasks.submit(plan([], groupId="release"))
    assert len(tasks.list().tasks) == 3


def test_children_inherit_their_ancestors_blockers(tasks, states):
    gate, _, _, leaf = tasks.submit(plan([], [0], {"parent": 1}, {"parent": 2})).task_ids
    assert (tasks.get(leaf).state, tasks.get(leaf).blocked_by) == ("pending", [gate])
    tasks.complete(gate)
    assert states(leaf) == ["ready"]


def test_a_blocked_task_cannot_be_started_claimed_or_completed(tasks):
    first, second = tasks.submit(plan([], [0])).task_ids
    before = tasks.get(second)
    for action in (tasks.start, tasks.complete, lambda task_id: tasks.claim(todoId=task_id)):
        with pytest.raises(BlockedError, match=f'{second} "step 1" can\'t .* waits for {first} "step 0"'):
            action(second)
    assert tasks.get(second) == before


def test_a_failed_dependency_is_shown_as_the_root_cause_and_a_retry_heals_it(tasks, states):
    first, second, third = tasks.submit(plan([], [0], [1])).task_ids
    tasks.fail(first, "connection refused")
    assert states(second, third) == ["pending", "pending"]
    assert [(row.id, row.error) for row in tasks.get(third).root_causes] == [(first, "connection refused")]
    with pytest.raises(BlockedError, match=rf"root cause is {first} .*\(connection refused\). Retry or skip {first}"):
        tasks.start(third)
    tasks.retry(first)
    assert tasks.get(third).root_causes is None
    tasks.complete(first)
    assert states(second) == ["ready"]


def test_a_cancelled_dependency_in_another_group_is_the_root_cause_of_all_behind_it(tasks):
    outside = tasks.cancel(tasks.add("outside").id).task.id
    *_, leaf = tasks.submit(plan([outside], [0], {"parent": 1})).task_ids
    assert [(row.id, row.state) for row in tasks.get(leaf).root_causes] == [(outside, "cancelled")]


def test_a_new_dependency_sends_a_ready_task_back_until_it_is_removed(tasks):
    first, second = tasks.submit(plan([], [])).task_ids
    assert tasks.update(second, dependencies=[first]).task.state == "pending"
    assert tasks.update(second, dependencies=[]).task.state == "ready"


def test_a_new_dependency_of_a_container_blocks_its_children(tasks, states):
    gate, box, child = tasks.submit(plan([], [], {"parent": 1})).task_ids
    tasks.update(box, dependencies=[gate])
    assert states(child) == ["pending"]


@pytest.mark.parametrize("state", ["running", "completed", "failed"])
def test_a_new_dependency_is_refused_for_a_task_that_has_started_and_for_its_container(tasks, state):
    gate, box, child = tasks.submit(plan([], [], {"parent": 1})).task_ids
    tasks.set_state(child, state)
    for task_id in (child, box):
        with pytest.raises(ConflictError, match="has started"):
            tasks.update(task_id, dependencies=[gate])


def test_finished_work_deep_in_a_cancelled_container_counts_as_started(tasks):
    gate, outer, inner, done, *_ = tasks.submit(plan([], [], *[{"parent": index} for index in (1, 2, 2, 1)])).task_ids
    tasks.complete(done)
    tasks.cancel(inner)
    with pytest.raises(ConflictError, match="has started"):
        tasks.update(outer, dependencies=[gate])


def test_an_edit_that_closes_a_cycle_is_refused_with_the_path(tasks):
    first, second, third = tasks.submit(plan([], [0], [1])).task_ids
    with pytest.raises(CycleError, match=f"{first} .* -> {third} .* -> {second} .* -> {first}"):
        tasks.update(first, title="renamed", dependencies=[third])
    assert (tasks.get(first).title, tasks.get(first).dependencies) == ("step 0", None)


def test_an_edit_cannot_deadlock_through_containers(tasks):
    a, b, in_a, in_b = tasks.submit(plan([], [], {"parent": 0, "dependencies": [1]}, {"parent": 1})).task_ids
    for task_id, dependency in [(in_b, a), (in_b, b), (b, in_b), (in_a, in_a), (in_a, "t1")]:
        with pytest.raises(CycleError):
            tasks.update(task_id, dependencies=[dependency])


def test_a_new_subtask_cannot_depend_on_what_waits_for_its_parent(tasks):
    group = tasks.submit(plan([], [0]))
    first, second = group.task_ids
    with pytest.raises(CycleError, match=second):
        tasks.add_subtasks(first, [{"title": "inner", "dependencies": [second]}])
    with pytest.raises(CycleError):
        tasks.add("late", groupId=group.group_id, dependencies=[group.main_task_id])
    assert len(tasks.list().tasks) == 3
