"""The engine keeps decoded records from one call to the next, which must never show."""

import pytest

from support.store import job, plan
from taskloom import ConflictError


def test_a_remembered_record_gives_way_to_the_stored_one(tasks, worker):
    tasks.submit(plan(job("work")))
    worker.take()
    client, key = tasks.engine.redis, tasks.engine.prefix + "tasks"
    client.hset(key, "2", client.hget(key, "2").replace(b'"work",1,', b'"work",7,'))
    assert tasks.get("t2").execution_status.attempts == 7


def test_a_refused_call_leaves_nothing_in_a_remembered_record(tasks, worker):
    tasks.submit(plan(job("work")))
    worker.take()
    with pytest.raises(ConflictError):
        tasks.update("t2", execution_config={"handler": "work", "maxAttempts": 9}, verification_status="verified")
    assert tasks.get("t2").execution_config.max_attempts is None
