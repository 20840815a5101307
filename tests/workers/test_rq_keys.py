"""The prefix of RQ's keys, and the scores in its registries."""

import os

from rq import Queue
from rq.registry import clean_registries
from starlette.testclient import TestClient

from support.programs import started, taskloom, worker, write_plan
from support.store import job, plan, problems
from support.waiting import until
from taskloom.web import dashboard
from taskloom_core.claiming.worker_session import Session
from taskloom_core.reading import handler_catalog
from taskloom_core.store.sweeper import sweep

META = "taskloom:default:meta"


def submit_under(prefix, *subtasks):
    taskloom("submit", write_plan(plan(*subtasks)), env=os.environ | {"RQ_KEY_PREFIX": prefix})


def test_the_stored_prefix_wins_in_the_engine_the_audit_workers_and_the_dashboard(tasks, server, monkeypatch):
    submit_under("{first}", job("gate_async", {"name": "a"}))
    sweep(tasks.engine)
    assert (tasks.get("t2").state, problems(tasks)) == ("ready", [])
    web = TestClient(dashboard.app(server.client, "default"))
    jobs = web.get("/0/data/jobs/default.gate_async.medium/queued/50/asc/1.json").json()["jobs"]
    assert [one["description"] for one in jobs] == ["t2"]
    monkeypatch.setenv("RQ_KEY_PREFIX", "third")
    with worker():
        until(lambda: started("a"))
        [listed] = handler_catalog.workers(tasks.engine)
        assert "gate_async" in handler_catalog.live(tasks.engine, ["gate_async"])
        assert [one["name"] for one in web.get("/0/data/workers.json").json()["workers"]] == [listed.name]
        assert "default.gate_async.medium" in web.get("/0/data/queues.json").text
        stop = '{"command": "stop-job", "job_id": "default-t2-1"}'
        until(lambda: server.client.publish(f"{{first}}:pubsub:{listed.name}", stop))
        until(lambda: tasks.get("t2").state == "failed")
    assert server.client.keys("rq:*") + server.client.keys("third:*") == []


def test_the_prefix_of_format_1_is_worked_out_from_the_tickets_that_tasks_hold(tasks, server):
    submit_under("a:b", job("step"))
    server.client.hdel(META, "rq_prefix")
    server.client.hset(META, "format", 1)
    assert problems(tasks) == []
    for stale in ("rq:job:default-t2-7", "rq:job:default-t8-1"):
        server.client.hset(stale, "status", "queued")
    sweep(tasks.engine)
    assert (tasks.get("t2").state, server.client.hget(META, "rq_prefix")) == ("ready", b"a:b")


def test_rq_reads_our_tickets_as_never_expiring_and_its_clean_up_leaves_them(tasks, server):
    queue = Queue("default.work.medium", connection=server.client)
    registries = queue.finished_job_registry, queue.failed_job_registry, queue.started_job_registry

    def expiries():
        return [one.get_expiration_time(queue.fetch_job(one.get_job_ids()[0])) for one in registries[:2]]

    tasks.submit(plan(*[job("work")] * 3))
    session = Session(tasks.engine, "w", ["work"])
    session.enlist({}, {})
    done, failed, _ = session.exchange(1, [], 3).assignments
    session.exchange(2, [done.completed("1"), failed.failed("no", None, False)], 0)
    session.renew()
    clean_registries(queue)
    assert (expiries(), [one.count for one in registries]) == ([None, None], [1, 1, 1])
    server.client.hset(META, "format", 1)
    server.client.sadd(f"taskloom:default:held:{session.id}", "4")
    for one in registries:
        server.client.zadd(one.key, dict.fromkeys(server.client.zrange(one.key, 0, -1), 1_790_000_000_000))
    sweep(tasks.engine)
    assert (expiries(), [one.count for one in registries]) == ([None, None], [1, 1, 1])
