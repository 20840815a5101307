"""What waits for the handler of a revoked attempt to stop."""

import pytest

from support.store import elapse, job, plan


def taken_later(tasks, worker):
    elapse(tasks, 1)
    return [one.task_id for one in worker.take(100)]


@pytest.mark.parametrize("stop", ["cancel the task", "skip the task", "cancel the group", "cancel its container"])
@pytest.mark.parametrize("ending", ["reported", "worker gone"])
def test_cleanup_waits_for_stopped_work_and_its_neighbours_do_not(tasks, enlist, stop, ending):
    slow, other = enlist("slow"), enlist("work")
    tidy = job("work") | {"dependencies": [2], "runWhen": "finished"}
    group = tasks.submit(plan({"title": "box"}, job("slow") | {"parent": 0}, job("slow") | {"dependencies": [0]}, tidy))
    box, work, between, tidy = group.task_ids
    tasks.skip(between)
    [running] = slow.take(1)
    target = {"the task": work, "the group": group.main_task_id, "its container": box}[stop.partition(" ")[2]]
    getattr(tasks, stop.split()[0])(target)
    [neighbour] = tasks.submit(plan(job("work"))).task_ids
    assert (taken_later(tasks, other), taken_later(tasks, other)) == ([neighbour], [])
    slow.report(running.completed("1")) if ending == "reported" else slow.retire()
    assert taken_later(tasks, other) == [tidy]


@pytest.mark.parametrize("limit", [{"concurrency": 1}, {"handlers": ["work"], "by": "customer", "concurrency": 1}])
@pytest.mark.parametrize("stop", ["cancel", "delete"])
def test_stopped_work_counts_towards_its_limit_until_it_has_stopped(tasks, enlist, limit, stop):
    one, other = enlist(limits={"work": limit}), enlist(limits={"work": limit})
    first, second = tasks.submit(plan(*[job("work", {"customer": "a"})] * 2)).task_ids
    [running] = one.take(1)
    getattr(tasks, stop)(first)
    assert taken_later(tasks, other) == []
    one.report(running.completed("1"))
    assert taken_later(tasks, other) == [second]
