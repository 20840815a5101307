"""Workers through pauses, lost messages and lost connections."""

import signal
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from rq import Worker

from support.programs import HANDLERS, child_of, is_alive, record, started, worker
from support.proxy import Proxy
from support.store import elapse, job, plan
from support.waiting import until
from taskloom_core.claiming.worker_session import Session
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import Server
from taskloom_workers.supervisor import supervisor
from taskloom_workers.supervisor.frozen_children import GRACE
from taskloom_workers.supervisor.pool import Pool

TIMEOUT = 5


@pytest.fixture
def proxy(server, tasks, monkeypatch):
    with Proxy(server.port) as between:
        monkeypatch.setenv("TASKLOOM_REDIS_URL", between.url)
        yield between


@contextmanager
def paused(*processes):
    for process in processes:
        psutil.Process(process.pid).suspend()
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def heartbeats(tasks, count):
    seen = set()
    until(lambda: seen.update(one.last_heartbeat for one in Worker.all(tasks.engine.redis)) or len(seen) > count)


@pytest.mark.parametrize("whole_worker", [True, False])
def test_time_spent_paused_does_not_count_towards_a_timeout(tasks, whole_worker):
    with worker() as process:
        handlers = {"a": "gate", "b": "gate_async"}
        group = tasks.submit(
            plan(*(job(how, {"name": name}, timeoutSeconds=TIMEOUT) for name, how in handlers.items()))
        )
        until(lambda: started("a") and started("b"))
        with paused(child_of(process), *[process] * whole_worker):
            time.sleep(TIMEOUT + GRACE + 0.3)
        heartbeats(tasks, 1)
        for name in handlers:
            Path(name).touch()
        tasks.wait(group.group_id, 30)
    assert [[one.outcome for one in tasks.get(task_id).history] for task_id in group.task_ids] == [["completed"]] * 2


def test_a_timeout_still_comes_after_a_pause(tasks):
    with worker() as process:
        [task_id] = tasks.submit(plan(job("gate_async", {"name": "a"}, timeoutSeconds=1, maxAttempts=1))).task_ids
        until(lambda: started("a"))
        with paused(child_of(process), process):
            time.sleep(2)
        until(lambda: tasks.get(task_id).state == "failed")
    assert ("cancelled", "a") in [entry[:2] for entry in record()]


def test_a_handler_that_holds_the_interpreter_is_killed_although_word_of_its_cancel_was_lost(tasks, proxy):
    proxy.loses_messages = True
    with worker() as process:
        child = child_of(process)
        [task_id] = tasks.submit(plan(job("hog"))).task_ids
        until(lambda: tasks.get(task_id).state == "running")
        heartbeats(tasks, 2)
        tasks.cancel(task_id)
        until(lambda: not is_alive(child.pid))


def test_a_handler_that_holds_the_interpreter_is_killed_although_word_of_its_lapse_was_lost(tasks, proxy):
    proxy.loses_messages = True
    with worker() as process:
        child = child_of(process)
        [task_id] = tasks.submit(plan(job("hog", retryOnFailure=False))).task_ids
        until(lambda: tasks.get(task_id).state == "running")
        with paused(process):
            until(lambda: elapse(tasks, 11) or tasks.get(task_id).state == "failed")
        until(lambda: not is_alive(child.pid))


def test_a_handler_that_holds_the_interpreter_is_not_killed_because_its_neighbour_finished(tasks):
    with worker() as process:
        child = child_of(process)
        tasks.submit(plan(job("gate", {"name": "a"}), job("hog", dependencies=[0])))
        until(lambda: started("a"))
        heartbeats(tasks, 2)
        Path("a").touch()
        heartbeats(tasks, GRACE + 3)
        assert is_alive(child.pid)


def test_a_handler_is_stopped_when_its_claim_goes_while_the_supervisor_is_paused(tasks):
    with worker() as process:
        [task_id] = tasks.submit(plan(job("gate_async", {"name": "a"}))).task_ids
        until(lambda: started("a"))
        heartbeats(tasks, 1)
        with paused(process):
            time.sleep(0.2)  # for the child to act on what it has already been told
            tasks.cancel(task_id)
            until(lambda: ("cancelled", "a") in [entry[:2] for entry in record()])


def test_a_worker_starts_although_redis_goes_away_just_after_the_first_check(tasks, monkeypatch):
    register, absent = supervisor.RqWorker, Server.unchecked(Settings.load(redis_url=f"unix://{Path.cwd()}/absent"))
    connections = iter([absent.redis])
    monkeypatch.setattr(supervisor, "RqWorker", lambda usual, *rest: register(next(connections, usual), *rest))
    with Pool(Settings.load(handlers=[HANDLERS]), 1, 1):
        assert tasks.is_offered("step")


def test_a_late_result_is_recorded_with_the_time_at_which_its_attempt_started(tasks):
    [task_id] = tasks.submit(plan(job("work"))).task_ids
    session = Session(tasks.engine, "slow", ["work"])
    session.enlist({"work": "{}"}, {})
    [taken] = session.exchange(1, [], 1).assignments
    elapse(tasks, 11)
    session.exchange(2, [taken.completed("1")], 0)
    lost, completed = tasks.get(task_id).history
    assert (lost.outcome, completed.outcome, completed.started_at) == ("lost", "completed", lost.started_at)
