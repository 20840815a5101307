import pytest

from support.store import job, plan
from taskloom import BlockedError
from taskloom_core.store.sweeper import sweep


@pytest.fixture
def news(tasks):
    """The events since it was last called."""
    seen = ["0-0"]

    def read():
        events = tasks.engine.events(seen[-1], 0.001, most=10_000)
        seen.extend(event.id for event in events)
        return events

    return read


def latest(events):
    return {task_id: state for event in events for task_id, state in event.tasks.items()}


def test_every_change_of_state_is_announced_with_its_group(tasks, news):
    first, second = tasks.submit(plan([], [0])).task_ids
    assert latest(news()) == {"t1": "pending", first: "ready", second: "pending"}
    tasks.complete(first)
    events = news()
    assert latest(events) == {"t1": "running", first: "completed", second: "ready"}
    assert {group for event in events for group in event.groups} == {"1"}
    tasks.delete(second)
    assert latest(news()) == {"t1": "completed", second: "deleted"}


def test_an_edit_is_announced_although_the_state_stays(tasks, news):
    task_id = tasks.add("task").id
    news()
    tasks.update(task_id, title="new")
    assert latest(news()) == {task_id: "ready"}


def test_a_move_is_announced_to_both_groups(tasks, news):
    old, new = tasks.submit(plan([], [])), tasks.submit(plan([]))
    news()
    tasks.update(old.task_ids[0], groupId=new.group_id)
    assert {f"t{group}" for event in news() for group in event.groups} == {old.main_task_id, new.main_task_id}


def test_only_work_for_agents_is_marked_as_offered(tasks, news):
    tasks.submit(plan(job("work")))
    assert not any(event.offered for event in news())
    tasks.add("task")
    assert any(event.offered for event in news())


def test_reads_refusals_and_idle_sweeps_announce_nothing(tasks, news):
    group = tasks.submit(plan(job("work"), [0]))
    news()
    tasks.status(group.group_id)
    sweep(tasks.engine)
    with pytest.raises(BlockedError):
        tasks.start(group.task_ids[1])
    assert news() == []


@pytest.mark.parametrize("tasks", ["redis"], indirect=True)
def test_the_stream_is_capped(tasks, news):
    task_id = tasks.add("task").id
    for number in range(1300):
        tasks.update(task_id, title=str(number))
    assert 1000 <= len(news()) <= 1200
