"""A clock that jumps an hour ahead, and is then put back."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from support.store import elapse, job, jump, plan
from taskloom_core.store.sweeper import sweep


@pytest.fixture(params=["swept", "unswept"])
def hour_ahead(request, tasks):
    @contextmanager
    def meanwhile():
        sweep(tasks.engine)
        jump(tasks, 3600)
        if request.param == "swept":
            sweep(tasks.engine)
        yield
        jump(tasks, -3600)
        sweep(tasks.engine)

    return meanwhile


def test_a_dead_workers_tasks_are_recovered_whenever_it_last_renewed(tasks, enlist, states, hour_ahead):
    ids = tasks.submit(plan(job("work"), job("work"))).task_ids
    with hour_ahead():
        enlist().take()
    enlist().take()
    elapse(tasks, 5)
    assert states(*ids) == ["running", "running"]
    elapse(tasks, 6)
    assert states(*ids) == ["ready", "ready"]


def test_a_claim_and_a_backoff_last_their_own_time_and_a_date_stays(tasks, enlist, states, hour_ahead):
    date = datetime.now(UTC) + timedelta(minutes=90)
    with hour_ahead():
        ids = tasks.submit(plan([], job("work"), job("work", notBefore=date.isoformat()))).task_ids
        tasks.claim(leaseSeconds=60)
        worker = enlist()
        worker.report(worker.take()[0].failed("busy", None, 30))
    seen = []
    for seconds in (25, 10, 30, 80 * 60, 10 * 60):
        elapse(tasks, seconds)
        seen.append(states(*ids))
    assert seen == [
        ["running", "scheduled", "scheduled"],
        ["running", "ready", "scheduled"],
        ["ready", "ready", "scheduled"],
        ["ready", "ready", "scheduled"],
        ["ready", "ready", "ready"],
    ]


def test_a_rate_limit_holds_for_its_minute_and_no_longer(tasks, enlist, hour_ahead):
    tasks.submit(plan(job("work"), job("work")))
    limits = {"work": {"per_minute": 1}}
    with hour_ahead():
        worker = enlist(limits=limits)
        worker.report(worker.take(2)[0].completed("1"))
    assert worker.take() == []
    elapse(tasks, 61)
    assert len(enlist(limits=limits).take()) == 1
