"""Limits that go by a param, or that several handlers share."""

from support.store import elapse, job, plan
from taskloom_core.claiming.worker_session import interrupted

EACH = {"api": {"handlers": ["work", "rest"], "by": "customer", "concurrency": 2}}


def for_customer(name, count, handler="work"):
    return plan(*[job(handler, {"customer": name})] * count)


def customers(taken):
    return [one.params["customer"] for one in taken]


def test_each_value_has_its_own_allowance_across_handlers_and_waiting_costs_no_attempt(tasks, enlist):
    worker = enlist("work", "rest", limits=EACH)
    big = tasks.submit(for_customer("big", 20))
    tasks.submit(for_customer("big", 1, "rest"))
    tasks.submit(for_customer("small", 1))
    taken = worker.take(100)
    assert sorted(customers(taken)) == ["big", "big", "small"]
    status = tasks.status(big.group_id)
    assert (status.outcome, 'the limit "api" for customer "big"' in status.reason) == ("running", True)
    while taken:
        assert customers(taken).count("big") <= 2
        assert {one.attempt for one in taken} == {1}
        taken = worker.trade([one.completed("1") for one in taken], 100).assignments
    assert tasks.overview().counts["completed"] == 25


def test_values_take_turns_on_one_slot_even_if_submitted_before_the_limit_was_known(tasks, enlist):
    for name, count in (("big", 20), ("small", 1)):
        tasks.submit(for_customer(name, count))
    worker, order, done = enlist(limits=EACH), [], []
    while len(order) < 3:
        taken = worker.trade(done, 1).assignments
        order, done = order + customers(taken), [one.completed("1") for one in taken]
    assert order == ["big", "big", "small"]


def test_a_permit_comes_back_however_its_task_stops_running(tasks, enlist):
    worker = enlist(limits={"work": {"by": "customer", "concurrency": 1}})
    tasks.submit(for_customer("a", 7))
    for stop in (
        lambda one: worker.report(one.failed("no", None, 600)),
        lambda one: tasks.cancel(one.task_id),
        lambda one: tasks.delete(one.task_id),
        lambda one: tasks.add_subtasks(one.task_id, [{"title": "part"}], token=one.token),
        lambda one: worker.report(one.skipped("")),
    ):
        [taken] = worker.take(100)
        stop(taken)
        worker.report(interrupted(taken.token))
    assert len(worker.take(100)) == 1


def test_a_rate_by_a_param_counts_starts_and_not_what_is_running(tasks, enlist):
    worker = enlist(limits={"work": {"by": "customer", "per_minute": 2}})
    tasks.submit(for_customer("a", 5))
    tasks.submit(for_customer("b", 1))
    assert sorted(customers(worker.take(100) + worker.take(100))) == ["a", "a", "b"]
    for seconds, started in ((30, 0), (31, 2), (61, 1)):
        for _ in range(8):  # in steps that its lease outlasts
            elapse(tasks, seconds / 8)
            worker.renew()
        assert len(worker.take(100) + worker.take(100)) == started


def test_parked_tasks_go_on_once_no_worker_declares_the_limit(tasks, enlist):
    strict = enlist(limits=EACH)
    tasks.submit(for_customer("a", 6))
    strict.retire()
    worker = enlist()
    assert len(worker.trade([worker.take()[0].completed("1")], 100).assignments) == 5
