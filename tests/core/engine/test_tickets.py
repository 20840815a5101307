from datetime import UTC, datetime, timedelta

import pytest
from rq import Queue
from rq.job import Job

from support.store import elapse, job, plan
from taskloom_core.store.lua_loader import TICKET_FUNCTION
from taskloom_core.store.sweeper import sweep


@pytest.fixture
def queue(tasks):
    return Queue("default.work.medium", connection=tasks.engine.redis)


def listed(queue):
    """The tickets that RQ shows, by where it shows them."""
    places = {
        "queued": queue.job_ids,
        "started": queue.started_job_registry.get_job_ids(),
        "finished": queue.finished_job_registry.get_job_ids(),
        "failed": queue.failed_job_registry.get_job_ids(),
    }
    for status, ids in places.items():
        assert [Job.fetch(job_id, queue.connection).get_status() for job_id in ids] == [status] * len(ids)
    return {status: ids for status, ids in places.items() if ids}


def test_a_ready_task_is_an_rq_job_that_carries_no_user_text(tasks, queue):
    tasks.submit(plan(job("work", {"x": "<b>"}) | {"title": "<b>"}, job("work", None, [0]), []))
    assert Queue.all(queue.connection) == [queue]
    (ticket,) = queue.jobs
    assert (ticket.id, ticket.origin) == ("default-t2-1", queue.name)
    assert (ticket.func_name, ticket.args, ticket.kwargs) == (TICKET_FUNCTION, (), {})
    assert abs(ticket.enqueued_at - datetime.now(UTC)) < timedelta(minutes=1)
    assert "<b>" not in str(queue.connection.hgetall(ticket.key))


def test_a_ticket_follows_its_attempt_through_the_registries(tasks, worker, queue):
    tasks.submit(plan(job("work"), job("work", None, [0])))
    (first,) = worker.take()
    assert listed(queue) == {}
    worker.renew()
    assert listed(queue) == {"started": ["default-t2-1"]}
    assert Job.fetch("default-t2-1", queue.connection).worker_name == worker.worker
    (second,) = worker.trade([first.completed("1")], 1).assignments
    worker.renew()
    assert listed(queue) == {"finished": ["default-t2-1"], "started": ["default-t3-1"]}
    worker.report(second.failed("<b>", "<b>", False))
    assert listed(queue) == {"finished": ["default-t2-1"], "failed": ["default-t3-1"]}
    assert "<b>" not in str(queue.connection.hgetall(Job.key_for("default-t3-1")))
    tasks.retry(second.task_id)
    assert listed(queue) == {"finished": ["default-t2-1"], "queued": ["default-t3-2"]}


def test_a_task_that_stops_being_ready_leaves_the_queue(tasks, queue):
    gate, cancelled, deleted, blocked, started = tasks.submit(plan([], *[job("work")] * 4)).task_ids
    tasks.cancel(cancelled)
    tasks.delete(deleted)
    tasks.update(blocked, dependencies=[gate])
    tasks.start(started)
    assert listed(queue) == {}


@pytest.mark.parametrize("remove", [Job.delete, Job.cancel])
def test_removing_a_waiting_ticket_cancels_its_task(tasks, queue, states, remove):
    ids = tasks.submit(plan(job("work"), job("work"))).task_ids
    remove(queue.jobs[0])
    sweep(tasks.engine)
    assert states(*ids) == ["cancelled", "ready"]


def test_requeueing_a_failed_ticket_retries_its_task(tasks, worker, queue):
    tasks.submit(plan(job("work")))
    worker.report(worker.take()[0].failed("no", None, False))
    queue.failed_job_registry.requeue("default-t2-1")
    sweep(tasks.engine)
    assert listed(queue) == {"queued": ["default-t2-2"]}
    assert worker.take()[0].attempt == 2


def test_a_worker_that_meets_a_requeued_ticket_retries_its_task(tasks, worker, queue):
    (failed,) = tasks.submit(plan(job("work"))).task_ids
    worker.report(worker.take()[0].failed("no", None, False))
    queue.failed_job_registry.requeue("default-t2-1")
    (other,) = tasks.submit(plan(job("work"))).task_ids
    first = worker.trade(free=2)
    assert first.again == 0
    assert [taken.task_id for taken in first.assignments + worker.take(2)] == [other, failed]


def test_a_ticket_that_was_taken_and_dropped_is_reissued(tasks, worker, queue):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    queue.pop_job_id()
    for _ in range(3):
        elapse(tasks, 6)
        worker.renew()
    assert worker.take_ids() == [task_id]


def test_a_stock_worker_claims_the_ticket_that_it_took_and_only_once(tasks, enlist, queue, states):
    ids = tasks.submit(plan(job("work"), job("work"))).task_ids
    worker, ticket = enlist(), queue.pop_job_id()
    (taken,) = worker.trade(job=ticket).assignments
    assert enlist().trade(job=ticket).assignments == []
    worker.report(taken.completed("1"))
    assert states(*ids) == ["completed", "ready"]
    queue.connection.delete(Job.key_for(ticket))  # the job is the stock worker's to dispose of


def test_finished_tickets_are_capped_and_their_tasks_are_kept(tasks, worker, queue):
    group = tasks.submit(plan(*[job("work")] * 60))
    while taken := worker.take(40):
        worker.report(*[assignment.completed("1") for assignment in taken])
    assert len(listed(queue)["finished"]) == 25
    assert tasks.get(group.main_task_id).result == [1] * 60
