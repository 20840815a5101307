"""A plain `rq worker` runs its jobs under our supervisor."""

from pathlib import Path

import pytest
import redis
from rq import Worker

from support.programs import BIN, HANDLERS, running
from support.store import finish, job
from support.waiting import until
from taskloom_workers.rq.stock_worker import url_of


def test_a_handler_that_holds_the_interpreter_times_out_and_a_crash_is_a_loss(tasks, server, monkeypatch):
    Path("taskloom.toml").write_text(f"handlers = [{HANDLERS!r}]")
    monkeypatch.delenv("TASKLOOM_REDIS_URL")
    with running(BIN / "rq", "worker", "--url", server.url, "default.hog.medium", "default.ends.medium"):
        hog, crash = finish(
            tasks, job("hog", timeoutSeconds=0.2, maxAttempts=1), job("ends", {"how": "crash"}, retryOnFailure=False)
        )
        until(lambda: Worker.all(server.client)[0].failed_job_count == 2)
    assert hog.execution_status.last_error == "Timed out after 0.2 s."
    assert [(attempt.outcome, "signal 9" in attempt.error) for attempt in crash.history] == [("lost", True)]


@pytest.mark.parametrize(
    "url",
    [
        "redis://ada:p%40ss%2F@[::1]:7000/3",
        "rediss://:secret@localhost:7000/0?ssl_ca_certs=ca.pem&ssl_check_hostname=false",
        "unix://:secret@/run/a%20b.sock?db=2",
    ],
)
def test_the_process_that_runs_the_handler_is_given_the_rq_workers_server(url):
    assert url_of(redis.Redis.from_url(url)) == url


def test_that_process_asks_the_same_sentinels():
    sentinel = redis.Sentinel([("localhost", 1), ("localhost", 2)], sentinel_kwargs={"password": "theirs"})
    url = url_of(sentinel.master_for("main", db=1, password="ours"))
    assert url == "redis+sentinel://:ours@localhost:1,localhost:2/main/1?sentinel_password=theirs"
