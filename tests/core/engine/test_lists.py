import time
from datetime import UTC, datetime, timedelta

import pytest

from support.store import job, plan
from taskloom import InvalidInputError


def pages(read, **arguments):
    """The ids on each page."""
    found = [read(**arguments)]
    while found[-1].next_cursor:
        found.append(read(**arguments, cursor=found[-1].next_cursor))
    return [[row.id for row in page.tasks] for page in found]


def test_filters_combine(tasks):
    subtasks = [{"title": "Straße bauen", "tags": ["a", "b"]}, {"tags": ["a"], "description": "Build the Road"}, [0]]
    group = tasks.submit(plan(*subtasks))
    both, one, blocked = group.task_ids
    loose = tasks.add("loose", tags=["b"]).id
    tasks.complete(one)
    for wanted, ids in [
        ({"tags": ["b"]}, [both, loose]),
        ({"tags": ["a", "b"]}, [both]),
        ({"tags": ["a"], "completed": False}, [both]),
        ({"completed": True}, [one]),
        ({"completed": True, "state": "ready"}, []),
        ({"state": "pending"}, [blocked]),
        ({"state": "ready", "groupId": group.group_id}, [both]),
        ({"query": "STRASSE"}, [both]),
        ({"query": "road build"}, [one]),
    ]:
        assert pages(tasks.list, **wanted) == [ids], wanted


def test_a_retagged_task_is_listed_under_its_new_tags_only(tasks):
    task_id = tasks.add("task", tags=["old", "kept"]).id
    tasks.update(task_id, tags=["kept", "new"])
    assert [pages(tasks.list, tags=[tag]) for tag in ("old", "kept", "new")] == [[[]], [[task_id]], [[task_id]]]


@pytest.mark.parametrize("wanted", [{}, {"tags": ["a"]}, {"query": "step"}])
def test_pages_are_full_and_give_each_task_once_in_order(tasks, wanted):
    ids = tasks.submit(plan(*[{"tags": ["a"]}] * 11)).task_ids
    for task_id in ids[::3]:
        tasks.complete(task_id)
    ids = ids if wanted else ["t1", *ids]
    assert pages(tasks.list, limit=4, **wanted) == [ids[:4], ids[4:8], ids[8:]]


def test_a_cursor_outlives_its_row(tasks):
    ids = [tasks.add("task").id for _ in range(3)]
    cursor = tasks.list(limit=2).next_cursor
    tasks.delete(ids[1])
    assert [row.id for row in tasks.list(cursor=cursor).tasks] == ids[2:]


def test_a_cursor_from_another_list_never_shows_another_groups_tasks(tasks):
    tasks.submit(plan([], []))
    group = tasks.submit(plan([]))
    page = tasks.list(groupId=group.group_id, cursor=tasks.list(limit=1).next_cursor)
    assert [row.id for row in page.tasks] == [group.main_task_id, *group.task_ids]
    with pytest.raises(InvalidInputError, match="another kind of list"):
        tasks.ready(cursor=tasks.list(limit=1).next_cursor)


def test_ready_tasks_are_paged_by_priority_and_then_order(tasks):
    low, high = {"priority": "low"}, {"priority": "high"}
    a, b, c, d, e, _ = tasks.submit(plan(low, job("work"), high, [], job("work") | high, [0])).task_ids
    assert pages(tasks.ready, limit=2) == [[c, e], [b, d], [a]]
    assert pages(tasks.ready, limit=3) == [[c, e, b], [d, a]]


def test_a_status_pages_its_subtasks_including_those_older_than_the_group(tasks):
    older = tasks.add("older").id
    group = tasks.submit(plan([], [], []))
    tasks.update(older, groupId=group.group_id)
    assert pages(tasks.status, target=group.group_id, limit=2) == [[older, "t3"], ["t4", "t5"]]


def test_the_overview_pages_groups_newest_first(tasks):
    mains = [tasks.submit(plan([])).main_task_id for _ in range(3)]
    first = tasks.overview(limit=2)
    last = tasks.overview(limit=2, cursor=first.next_cursor)
    assert [group.main_task.id for group in first.groups + last.groups] == mains[::-1]
    assert (first.counts["ready"], last.next_cursor) == (3, None)


def test_a_briefing_says_what_is_ready_stuck_and_awaiting_a_verdict(tasks):
    ready, stuck, checked = tasks.submit(plan([], [], {"verificationMethod": "look"})).task_ids
    tasks.fail(stuck, "no")
    tasks.complete(checked)
    briefing = tasks.resume()
    lists = (briefing.ready, briefing.stuck, briefing.awaiting_verdict, briefing.recent[:1])
    assert [[row.id for row in rows] for rows in lists] == [[ready], [stuck], [checked], [checked]]


def test_a_due_date_with_no_zone_is_local(tasks, monkeypatch):
    an_hour_ago = datetime.now(UTC) - timedelta(hours=1)
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "WEST+8")
        time.tzset()
        tasks.add("later today, here", dueDate=an_hour_ago.replace(tzinfo=None))
        past = tasks.add("past everywhere", dueDate=an_hour_ago)
    time.tzset()
    assert [row.id for row in tasks.digest(5).rows["overdue"]] == [past.id]


@pytest.mark.parametrize("tasks", ["redis"], indirect=True)
def test_every_handler_is_listed_however_many_there_are(tasks):
    names = [f"h{number:04}" for number in range(2_000)]
    tasks.submit(plan(*map(job, names)))
    assert [handler.name for handler in tasks.handlers()] == names
