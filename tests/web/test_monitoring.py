import json
from contextlib import contextmanager, suppress

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.clients import token_for, web_client
from support.programs import BIN, gateway, running, started, taskloom, worker
from support.servers import free_port
from support.store import finish, job, jump, plan
from support.waiting import until


@contextmanager
def dashboard(kind, tasks, server):
    if kind == "mounted":
        with gateway() as served, web_client(served.url + "/rq", token_for(tasks, "admin")) as web:
            yield web
        return
    port = free_port()
    with (
        running(BIN / "rq-dashboard", "-b", "127.0.0.1", "-p", port, "-u", server.url),
        web_client(f"http://127.0.0.1:{port}") as web,
    ):

        def answers():
            with suppress(httpx2.ConnectError):
                return web.get("/").is_success

        until(answers)
        yield web


@pytest.mark.parametrize("kind", ["mounted", "stock"])
def test_the_dashboard_shows_our_jobs_and_its_buttons_move_their_tasks(tasks, server, kind):
    def jobs(handler, registry):
        return web.get(f"/0/data/jobs/default.{handler}.medium/{registry}/50/asc/1.json").json()["jobs"]

    with dashboard(kind, tasks, server) as web, worker():
        [failed] = finish(tasks, {"title": "<script>", **job("flaky", {"failures": 1}, maxAttempts=1)})
        busy, deleted, *emptied = tasks.submit(plan(job("gate_async", {"name": "a"}), *[job("absent")] * 3)).task_ids
        until(lambda: started("a"))
        until(lambda: jobs("gate_async", "started"))
        queues = {queue["name"]: queue for queue in web.get("/0/data/queues.json").json()["queues"]}
        assert queues["default.absent.medium"]["count"] == 3
        assert queues["default.gate_async.medium"]["started_job_registry_count"] == 1
        until(lambda: web.get("/0/data/workers.json").json()["workers"][0]["current_job"] != "idle")
        [ticket] = jobs("flaky", "failed")
        assert "taskloom show" in ticket["exc_info"]
        assert "<script" not in web.get(f"/0/data/job/{ticket['id']}.json").text
        assert web.get(f"/0/view/job/{ticket['id']}").is_success

        web.post(f"/job/{ticket['id']}/requeue").raise_for_status()
        until(lambda: tasks.get(failed.id).completed)
        assert ([one["description"] for one in jobs("flaky", "finished")], jobs("flaky", "failed")) == ([failed.id], [])
        web.post(f"/job/{jobs('absent', 'queued')[0]['id']}/delete").raise_for_status()
        until(lambda: tasks.get(deleted).state == "cancelled")
        assert tasks.get(emptied[0]).state == "ready"
        web.post("/queue/default.absent.medium/queued/empty").raise_for_status()
        web.post("/queue/default.gate_async.medium/started/empty").raise_for_status()
        until(lambda: all(tasks.get(task_id).state == "cancelled" for task_id in (busy, *emptied)))


def test_metrics_and_json_logs(tasks):
    taskloom("worker", "--check", code=1)
    tasks.submit(plan(job("absent"), job("absent")))
    jump(tasks, 100)
    with (
        gateway() as served,
        web_client(served.url, token_for(tasks, "admin")) as web,
        worker("--log-format", "json") as process,
    ):
        [task] = finish(tasks, job("flaky", {"failures": 1}))
        taskloom("worker", "--check")
        families = text_string_to_metric_families(web.get("/metrics").text)
    found = {(s.name[9:], *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert found["queue_depth", "absent", "default", "medium"] == 2
    assert found["oldest_ready_seconds", "absent", "default", "medium"] >= 100
    assert (
        found["attempts_total", "default", "failed", "flaky"]
        == found["attempts_total", "completed", "default", "flaky"]
        == 1
    )
    assert (found["attempt_duration_seconds_count", "default", "flaky"], found["live_workers", "default"]) == (2, 1)
    [failure] = [line for line in map(json.loads, process.log.read_text().splitlines()) if "task" in line]
    assert (failure["task"], failure["attempt"], failure["level"]) == (task.id, 1, "warning")
