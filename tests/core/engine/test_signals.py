import pytest

from support.store import elapse, jump, plan
from taskloom import InvalidInputError, NotFoundError
from taskloom_core.model import limits


def waiting(name, *needs, **more):
    return {"waitFor": {"signal": name, **more}, "dependencies": list(needs)}


def test_a_task_completes_with_its_own_groups_first_signal_of_that_name_however_early(tasks, states):
    first, early, late = tasks.submit(plan({}, waiting("paid", 0), waiting("sent"))).task_ids
    [elsewhere] = tasks.submit(plan(waiting("sent"))).task_ids
    for payload in ({"amount": 10**20}, "second"):
        assert tasks.signal("g1", "paid", payload).completed == []
    assert tasks.signal("g1", "sent").completed == [late]
    tasks.complete(first)
    assert (tasks.get(early).result, states("t1", elsewhere)) == ({"amount": 10**20}, ["completed", "pending"])
    tasks.reset("t1")
    assert (states(late), [claim.id for claim in tasks.claim(limit=9)]) == (["pending"], [first])


def test_the_deadline_counts_from_when_it_began_to_wait_even_if_nothing_sweeps(tasks, states):
    first, second, third = tasks.submit(
        plan({}, waiting("a", 0, timeoutSeconds=60), waiting("b", 0, timeoutSeconds=30))
    ).task_ids
    elapse(tasks, 100)
    tasks.complete(first)
    elapse(tasks, 40)
    assert states(second, third) == ["pending", "failed"]
    jump(tasks, 40)
    assert tasks.signal("g1", "a", 1).completed == []
    assert "did not come within 60 s" in tasks.get(second).execution_status.last_error
    assert tasks.retry(second).task.result == 1


def test_a_signal_that_has_no_group_or_no_room_is_refused(tasks):
    with pytest.raises(NotFoundError, match="no group"):
        tasks.signal("nowhere", "a")
    with pytest.raises(InvalidInputError, match="give it a groupId"):
        tasks.add("task", wait_for={"signal": "a"})
    tasks.submit(plan({}))
    for _ in range(limits.SIGNAL_BYTES // 1_000_000):
        tasks.signal("g1", "a", "x" * 1_000_000)
    with pytest.raises(InvalidInputError, match="no room"):
        tasks.signal("g1", "a", "x" * 1_000_000)
    tasks.delete("t1", force=True)
