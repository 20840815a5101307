"""The engine keeps rows and tables from one call to the next, which must never show."""

import re

import pytest

from support.store import job, plan
from taskloom import ConflictError
from taskloom_core.store.lua_loader import LUA_DIRECTORY


def test_every_field_of_a_task_is_set_when_its_table_is_used_again():
    source = (LUA_DIRECTORY / "model/records.lua").read_text()
    declared = set(re.findall(r"@field (\w+)", source.partition("---@class Extra")[0]))

    def set_by(function):
        body = source.partition(f"function {function}(")[2].partition("\nend\n")[0]
        return set(re.findall(r"task\.(\w+)", " ".join(line.partition(" = ")[0] for line in body.splitlines())))

    assert len(declared) > 30
    assert set_by("blank") | set_by("parse") == set_by("blank") | set_by("records.create") == declared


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
