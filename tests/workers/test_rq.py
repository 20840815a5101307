"""RQ's own programs and classes, unmodified, against our queues and workers."""

import subprocess
from pathlib import Path

from rq import Queue, Worker
from rq.command import send_shutdown_command, send_stop_job_command

from support.programs import BIN, HANDLERS, record, running, started, worker
from support.store import job, plan
from support.waiting import until
from taskloom import ResultOf


def rq(server, *arguments):
    return subprocess.run(
        [BIN / "rq", *arguments, "--url", server.url], capture_output=True, text=True, check=True
    ).stdout


def stock_worker(server, *handlers):
    Path("taskloom.toml").write_text(f"handlers = [{HANDLERS!r}]")
    return running(BIN / "rq", "worker", "--url", server.url, *(f"default.{name}.medium" for name in handlers))


def test_rq_sees_our_worker_its_job_and_its_counts(tasks, server):
    with worker("--concurrency", "1"):
        ids = tasks.submit(plan(job("gate", {"name": "a"}), job("gate", {"name": "a"}))).task_ids
        current = until(lambda: Worker.all(server.client)[0].get_current_job())
        assert (current.description, current.get_status()) == (ids[0], "started")
        info = rq(server, "info", "--raw")
        assert "queue default.gate.medium 1, 1 executing" in info
        assert "busy" in info
        Path("a").touch()
        until(lambda: Worker.all(server.client)[0].successful_job_count == 2)
    assert Queue("default.gate.medium", connection=server.client).finished_job_registry.count == 2


def test_rq_suspend_holds_our_worker_until_rq_resume(tasks, server):
    with worker():
        rq(server, "suspend")
        [task_id] = tasks.submit(plan(job("step", {"i": 1}))).task_ids
        until(lambda: Worker.all(server.client)[0].get_state() == "suspended")
        assert tasks.get(task_id).state == "ready"
        rq(server, "resume")
        until(lambda: tasks.get(task_id).completed)


def test_rq_commands_stop_a_job_and_shut_our_worker_down(tasks, server):
    with worker() as process:
        [task_id] = tasks.submit(plan(job("gate_async", {"name": "a"}))).task_ids
        until(lambda: started("a"))
        [job_id] = until(Queue("default.gate_async.medium", connection=server.client).started_job_registry.get_job_ids)
        send_stop_job_command(server.client, job_id)
        until(lambda: tasks.get(task_id).state == "failed")
        assert "stop-job" in tasks.get(task_id).execution_status.last_error
        send_shutdown_command(server.client, Worker.all(server.client)[0].name)
        assert process.wait(30) == 0
    assert Worker.all(server.client) == []


def test_a_plain_rq_worker_completes_a_graph_with_a_retry(tasks, server):
    group = tasks.submit(plan(job("flaky", {"failures": 1}), job("echo_async", {"value": ResultOf(0, "attempt")})))
    with stock_worker(server, "flaky", "echo_async"):
        assert tasks.wait(group.group_id, 60).outcome == "completed"
        until(lambda: Worker.all(server.client)[0].successful_job_count == 2)
    assert tasks.get(group.task_ids[1]).result == 2


def test_a_plain_rq_worker_shares_a_graph_with_ours(tasks, server):
    with stock_worker(server, "gate", "step"), worker("--concurrency", "1"):
        steps = [job("step", {"i": i}, [0, 1]) for i in range(20)]
        group = tasks.submit(plan(job("gate", {"name": "a"}), job("gate", {"name": "a"}), *steps))
        until(lambda: len(set(started("a"))) == 2)
        Path("a").touch()
        assert tasks.wait(group.group_id, 60).outcome == "completed"
        until(lambda: all(one.get_state() == "idle" for one in Worker.all(server.client)))
    assert sorted(int(name) for event, name, _ in record() if event == "end" and name != "a") == list(range(20))
