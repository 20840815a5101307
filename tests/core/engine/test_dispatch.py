from collections import Counter

from rq.suspension import resume, suspend

from support.store import elapse, job, plan
from taskloom import ResultOf


def test_a_worker_takes_only_what_it_can_run_and_has_room_for(tasks, worker):
    ids = tasks.submit(plan([], job("other"), job("work"), job("work"), job("work"))).task_ids
    assert worker.take(0) == []
    assert worker.take_ids(2) == ids[2:4]
    assert worker.take_ids() == ids[4:]


def test_priority_comes_before_age_across_handlers(tasks, enlist):
    subtasks = job("a") | {"priority": "low"}, job("a"), job("b") | {"priority": "high"}
    ids = tasks.submit(plan(*subtasks)).task_ids
    worker = enlist("a", "b")
    assert [worker.take()[0].task_id for _ in ids] == ids[::-1]


def test_a_main_tasks_priority_is_the_default_for_its_subtasks(tasks, worker):
    tasks.submit(plan(job("work")))
    urgent = tasks.submit(plan(job("work")) | {"mainTask": {"title": "Urgent", "priority": "high"}})
    assert worker.take_ids(1) == urgent.task_ids


def test_slots_are_shared_between_handlers(tasks, enlist):
    tasks.submit(plan(*[job("a")] * 6, *[job("b")] * 6))
    assert Counter(taken.handler for taken in enlist("a", "b").take(4)) == {"a": 2, "b": 2}


def test_one_call_records_a_result_and_claims_what_it_released(tasks, worker):
    first, second = tasks.submit(plan(job("work"), job("work", {"x": ResultOf(0)}))).task_ids
    (taken,) = worker.take(2)
    assert taken.task_id == first
    assert [after.task_id for after in worker.trade([taken.completed("1")], 2).assignments] == [second]


def test_the_strictest_concurrency_limit_holds_for_the_fleet_while_its_session_lives(tasks, enlist):
    tasks.submit(plan(*[job("work")] * 9))
    strict, lax = enlist(limits={"work": {"concurrency": 2}}), enlist(limits={"work": {"concurrency": 4}})
    first, _ = lax.take(9)
    assert strict.take(9) == []
    assert len(lax.trade([first.completed("1")], 9).assignments) == 1
    strict.retire()
    assert len(lax.take(9)) == 2


def test_a_rate_limit_holds_for_a_minute_and_says_when_to_ask_again(tasks, enlist):
    tasks.submit(plan(*[job("work")] * 5))
    limits = {"work": {"per_minute": 2}}
    worker = enlist(limits=limits)
    taken = worker.trade(free=5)
    assert len(taken.assignments) == 2
    assert 50 < taken.again <= 60
    held_back = worker.trade([assignment.completed("1") for assignment in taken.assignments], 5)
    assert held_back.assignments == []
    assert 50 < held_back.again <= 60
    elapse(tasks, 60)
    assert len(enlist(limits=limits).take(5)) == 2


def test_a_limited_handler_does_not_hold_up_others(tasks, enlist):
    tasks.submit(plan(*[job("a") | {"priority": "high"}] * 3, *[job("b")] * 3))
    worker = enlist("a", "b", limits={"a": {"concurrency": 1}})
    assert [taken.handler for taken in worker.take(4)] == ["a", "b", "b", "b"]


def test_large_params_come_a_few_at_a_time_and_the_worker_is_told_to_ask_again(tasks, worker):
    tasks.submit(plan(*[job("work", {"text": "x" * 600_000})] * 6))
    first = worker.trade(free=6)
    assert (len(first.assignments), first.again) == (4, 0)
    assert len(worker.take(6)) == 2


def test_nothing_is_claimed_while_rq_is_suspended(tasks, worker):
    ids = tasks.submit(plan(job("work"))).task_ids
    suspend(tasks.engine.redis)
    assert (worker.take(), worker.renew().suspended) == ([], True)
    resume(tasks.engine.redis)
    assert worker.take_ids() == ids
