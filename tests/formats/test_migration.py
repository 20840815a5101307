"""The migration from format 1, on keys that the release wrote."""

import json
import pickle
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
import redis

from support.servers import RedisServer
from support.store import problems, restore
from taskloom import Orchestrator, StoreError
from taskloom_core.admin import repair, workspaces
from taskloom_core.claiming.worker_session import Session
from taskloom_core.serving.monitoring import Monitor
from taskloom_core.store import migrations
from taskloom_core.store.embedded import embedded_server
from taskloom_core.store.lua_loader import TICKET_FUNCTION
from taskloom_core.todos.private_lists import Space

BUSY = json.loads(Path(__file__).with_name("busy-format-1.json").read_text())
OLD_LIBRARY = BUSY["library"].split()[1].removeprefix("name=")
READERS = {
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1, "WITHSCORES"),
    b"string": ("GET",),
    b"stream": ("XLEN",),
}


class Killed(BaseException):
    pass


def put_old_store(client):
    client.flushall()
    client.function_load(BUSY["library"], replace=True)
    restore(client, BUSY)


def call_old_library(client, workspace, space, operation, **args):
    return client.fcall(f"{OLD_LIBRARY}_write", 0, workspace, space, operation, json.dumps(args)).decode()


def everything(client, pattern="*"):
    keys, reads = client.keys(pattern), client.pipeline(transaction=False)
    for key in keys:
        reads.type(key)
    for key, kind in zip(keys, reads.execute(), strict=True):
        reads.execute_command(READERS[kind][0], key, *READERS[kind][1:])
    return dict(zip(keys, reads.execute(), strict=True))


@contextmanager
def interrupted(after, commands, action):
    """Do something once this process has sent that many of these commands. Yields whether it came to that."""
    execute, sent, happened = redis.Redis.execute_command, count(1), []

    def execute_and_count(self, *command, **options):
        reply = execute(self, *command, **options)
        if (not commands or command[0] in commands) and next(sent) == after:
            happened.append(True)
            action()
        return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redis.Redis, "execute_command", execute_and_count)
        yield happened


def kill():
    raise Killed


@pytest.fixture
def shop(server):
    put_old_store(server.client)
    with Orchestrator.connect(workspace="shop") as connected:
        yield connected
    server.client.function_flush()


@pytest.fixture
def tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_every_part_of_a_busy_store_is_converted_and_its_neighbours_are_left(shop, server, tokyo):
    client, neighbours = server.client, ("*shop-t1[:.]*", "*shop-t1-t*", "taskloom:lists*")
    before = [everything(client, pattern) for pattern in neighbours]
    assert migrations.run(shop.engine) is False
    meta = client.hmget("taskloom:shop:meta", "format", "rq_prefix", "migrating", "operation")
    assert meta == [b"2", b"{shop}", None, None]
    assert client.hget("taskloom:shop:tasks", 1).endswith(b'},"",[0,1,3,0,1,1,0,0]]')
    sessions = {b"busy": b"7 0 0| 4 5", b"stock": b"1 0 0| 6", b"idle": b"0 0 0|"}
    assert (client.hgetall("taskloom:shop:sessions"), client.keys("*:held:*")) == (sessions, [])
    jobs = [key for key in client.keys("{shop}:job:*") if b"shop-t1-t" not in key]
    assert [pickle.loads(client.hget(job, "data"))[0] for job in jobs] == [TICKET_FUNCTION] * 30
    registries = [f"{{shop}}:{name}:shop.echo.medium" for name in ("wip", "finished", "failed")]
    assert [client.zcount(key, 1e12 - 1e14, 2e12 - 1e14) for key in registries] == [2, 1, 1]
    ends_of_day, nine_o_clock, nine_hours = 1896134399000, 1909126800000, 9 * 3_600_000
    due = {b"9": ends_of_day - nine_hours, b"10": nine_o_clock - nine_hours, b"11": nine_o_clock}
    assert dict(client.zrange("taskloom:shop:due", 0, -1, withscores=True)) == due
    assert [everything(client, pattern) for pattern in neighbours] == before

    stack, todos = (Space(shop.engine, "ada", kind).read() for kind in ("focus", "list"))
    assert [item.model_dump(mode="json") for item in stack] == BUSY["focus_items"]
    assert (stack.focus, stack.last_number, [item.title for item in todos]) == (2, 5, [f"todo {n}" for n in range(60)])
    assert list(everything(client, "taskloom:shop@*").values()) == [{b"format": b"2"}] * 2
    for space in ("", "@list-616461"):
        assert "reads up to format 1. Upgrade Taskloom." in call_old_library(client, "shop", space, "advance")


def test_a_monitor_migrates_nothing(shop, server):
    before = everything(server.client, "*shop*")
    assert dict(Monitor(shop.engine.server, "another").figures())["shop"] is None
    assert everything(server.client, "*shop*") == before


def test_the_first_call_migrates_and_claims_go_on_with_their_tokens(shop):
    assert (shop.get("t44").state, problems(shop)) == ("ready", [])
    session = Session(shop.engine, "busy", ["echo"], "busy")
    [claimed] = session.exchange(8, [("4", BUSY["tokens"]["t4"], "completed", "44")], 1).assignments
    assert (shop.get("t4").result, claimed.task_id) == (44, "t7")
    session.retire()
    assert ([shop.get(f"t{n}").state for n in (5, 6, 7)], problems(shop)) == (["ready", "running", "ready"], [])


def test_a_migration_that_is_killed_after_any_write_is_finished_by_the_next(shop, server):
    def outcome():
        """But for what holds the time at which the operations were finished."""
        found = everything(server.client)
        jobs = {key: value[b"data"] for key, value in found.items() if b":job:" in key}
        records = [json.loads(text) for _, text in sorted(found.pop(b"taskloom:shop:tasks").items())]
        lasting = {key: value for key, value in found.items() if b":request:" not in key}
        return lasting | jobs, [record[:11] + record[14:] for record in records]

    migrations.run(shop.engine)
    whole = outcome()
    for writes in count(1):
        put_old_store(server.client)
        with interrupted(writes, {"EVAL", "FCALL"}, kill) as was_killed, suppress(Killed):
            migrations.run(shop.engine)
        if not was_killed:
            break
        assert (migrations.run(shop.engine), outcome()) == (False, whole), writes
    assert writes > 20


def test_a_migration_that_is_overtaken_at_any_point_changes_nothing_more(shop, server):
    def overtake():
        migrations.run(shop.engine)
        Space(shop.engine, "ada", "focus").revise(lambda stack: stack.remove([*stack]))
        shop.cancel("t1")
        shop.update("t9", dueDate="2040-01-01T00:00:00Z")
        left.append(everything(server.client))

    for commands in count(1):
        put_old_store(server.client)
        left = []
        with interrupted(commands, None, overtake):
            assert migrations.run(shop.engine) is False
        if not left:
            break
        assert everything(server.client) == left[0], commands
    assert commands > 60


def test_an_operation_whose_library_is_gone_is_dropped_and_the_repair_outlasts_a_kill(shop, server, caplog):
    server.client.function_delete(OLD_LIBRARY)
    with interrupted(4, {"EVAL"}, kill), pytest.raises(Killed):
        migrations.run(shop.engine)
    assert (migrations.run(shop.engine), migrations.run(shop.engine)) == (True, False)
    assert caplog.text.count("The rest was dropped") == 2
    repair.repair(shop.engine)
    assert (problems(shop), {shop.get(f"t{n}").state for n in range(21, 45)}) == ([], {"ready"})
    assert len(Space(shop.engine, "ada", "list").read().items) == 10


def test_a_full_redis_is_migrated(tmp_path):
    with RedisServer(tmp_path) as server, Orchestrator.connect(server.url, workspace="shop") as shop:
        put_old_store(server.client)
        server.client.config_set("maxmemory", 1)
        assert migrations.run(shop.engine) is False
        assert (shop.get("t44").state, problems(shop), workspaces.contents(shop.engine)) == ("ready", [], (44, 0, 64))


@pytest.mark.parametrize("adds_a_task_first", [False, True])
def test_a_workspace_with_only_a_private_list_keeps_it(shop, server, adds_a_task_first):
    with Orchestrator.connect(workspace="lists") as tasks:
        assert workspaces.contents(tasks.engine).private_items == 4
        assert not server.client.exists("taskloom:lists:meta")  # counting is no reason to shut older processes out
        if adds_a_task_first:
            tasks.add("new")
        titles = [item.title for item in Space(tasks.engine, "ada", "list").read()]
        assert (titles, problems(tasks)) == ([item["title"] for item in BUSY["focus_items"]], [])
    assert "Upgrade Taskloom" in call_old_library(server.client, "lists", "", "advance")


def test_a_list_that_an_older_process_begins_after_the_migration_joins_the_new_one(shop, server):
    space = Space(shop.engine, "bo", "list")
    space.revise(lambda todos: todos.add("new"))
    edits = [
        {"id": str(number), "row": [number, -1, 0, 2, "", title, "", {"texts": {"outline": json.dumps(outline)}}]}
        for number, title, outline in [(1, "old", {"rank": 1}), (2, "under old", {"rank": 2, "parent": 1})]
    ]
    call_old_library(server.client, "shop", space.name, "revise", version=0, last_id=2, user="bo", edits=edits)
    found = [(item.id, item.title, item.parent) for item in space.read()]
    assert found == [("t1", "new", None), ("t2", "old", None), ("t3", "under old", 2)]


def test_the_embedded_server_keeps_one_copy_first_and_says_how_to_go_back(tmp_path, caplog, monkeypatch):
    data = tmp_path / "data"
    try:
        with Orchestrator.connect(workspace="shop") as shop, Orchestrator.connect(workspace="lists") as lists:
            client = shop.engine.redis
            put_old_store(client)
            before = everything(client)
            with monkeypatch.context() as patch:
                patch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 1}))
                with pytest.raises(StoreError, match=r"nothing was changed.*Make room"):
                    migrations.run(shop.engine)
            assert (everything(client), list(data.glob("redis-*"))) == (before, [])
            migrations.run(shop.engine)
            migrations.run(lists.engine)
        [copy], [advice] = data.glob("redis-*"), caplog.messages
        assert (str(copy) in advice, copy.stat().st_mode & 0o077) == (True, 0)
        embedded_server.stop(data)
        subprocess.run(advice.rpartition("run: ")[2], shell=True, check=True)
        with redis.Redis.from_url(embedded_server.ensure(data), protocol=2) as client:
            assert everything(client) == before
            assert call_old_library(client, "lists", "@list-616461", "advance") == "R{}"
    finally:
        embedded_server.stop(data)
