"""When memory or the disk runs out, and when input is past a limit."""

import resource
import sys
from pathlib import Path

import psutil
import pytest

from support.clients import token_for, web_client
from support.programs import gateway, running, taskloom, taskloom_json, write_plan
from support.servers import RedisServer
from support.store import job, plan, problems
from support.waiting import until
from taskloom import InvalidInputError, Orchestrator, StoreError
from taskloom_core.admin import pruning
from taskloom_core.claiming.worker_session import Session
from taskloom_core.model import limits
from taskloom_core.store.embedded import embedded_server
from taskloom_core.store.sweeper import sweep

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's resource limits")


def two_finished_groups(tasks):
    for _ in range(2):
        tasks.complete(tasks.submit(plan([])).task_ids[0])


def check_that_only_new_work_is_refused(tasks, cause):
    before = tasks.list().tasks
    for write in (
        lambda: tasks.add("new"),
        lambda: tasks.submit(plan(*[[]] * 20_000)),
        lambda: tasks.memories.add("new"),
    ):
        with pytest.raises(StoreError, match=f"{cause}.*nothing was stored"):
            write()
    assert (tasks.list().tasks, tasks.status("g1").outcome) == (before, "completed")


def test_out_of_memory_refuses_new_work_and_lets_the_rest_go_on(tmp_path):
    with RedisServer(tmp_path) as server, Orchestrator.connect(server.url) as tasks:
        two_finished_groups(tasks)
        tasks.submit(plan(job("step")))
        server.client.config_set("maxmemory", 1)
        check_that_only_new_work_is_refused(tasks, "out of memory")
        session = Session(tasks.engine, "w", ["step"])
        session.enlist({}, {})
        session.exchange(2, [session.exchange(1, [], 1).assignments[0].completed("1")], 0)
        assert tasks.delete("t1", force=True).count == 2
        assert (list(pruning.prune(tasks.engine, 0)), tasks.list().tasks, problems(tasks)) == (["g5", "g3"], [], [])


def test_a_new_version_reads_exports_deletes_and_prunes_on_a_full_redis(tmp_path, monkeypatch):
    with RedisServer(tmp_path / "redis") as server, Orchestrator.connect(server.url) as tasks:
        two_finished_groups(tasks)
        server.client.function_flush()
        server.client.config_set("maxmemory", 1)
        monkeypatch.setenv("TASKLOOM_REDIS_URL", server.url)
        check_that_only_new_work_is_refused(tasks, "out of memory")
        assert taskloom("export").stdout.count("step 0") == 2
        assert tasks.delete("t1", force=True).count == 2
        assert list(taskloom_json("prune", "--older-than", "0s")["groups"]) == ["g3"]
        assert (tasks.list().tasks, problems(tasks), server.client.function_list()) == ([], [], [])


def test_workers_start_nothing_while_results_have_taken_redis_far_past_its_limit(tmp_path):
    with RedisServer(tmp_path) as server, Orchestrator.connect(server.url) as tasks:
        tasks.submit(plan(job("step"), job("step")))
        session = Session(tasks.engine, "w", ["step"])
        session.enlist({}, {})
        [running_task] = session.exchange(1, [], 1).assignments
        server.client.setrange("results", 20 * 2**20, "x")
        server.client.config_set("maxmemory", 1)
        sweep(tasks.engine)
        assert session.exchange(2, [running_task.completed("1")], 1).assignments == []
        assert tasks.get(running_task.task_id).completed
        server.client.delete("results")
        sweep(tasks.engine)
        assert len(session.exchange(3, [], 1).assignments) == 1


def test_the_embedded_server_stops_taking_work_before_its_disk_is_full(monkeypatch, tmp_path):
    try:
        with Orchestrator.connect() as tasks:
            two_finished_groups(tasks)
            monkeypatch.setattr(embedded_server, "_LEAST_ROOM", 2**62)
            check_that_only_new_work_is_refused(tasks, "MB left")
            tasks.delete("t1", force=True)
            assert (list(pruning.prune(tasks.engine, 0)), problems(tasks)) == (["g3"], [])
    finally:
        embedded_server.stop(tmp_path / "data")


@linux_only
def test_an_external_server_that_cannot_write_still_reads_and_recovers(tmp_path):
    with RedisServer(tmp_path) as server, Orchestrator.connect(server.url) as tasks:
        two_finished_groups(tasks)
        process = psutil.Process(server.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        server.client.set("the write that finds out", 1)
        until(lambda: server.client.info()["aof_last_write_status"] == "err")
        check_that_only_new_work_is_refused(tasks, "can't write to its disk")
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: server.client.info()["aof_last_write_status"] == "ok")
        assert (tasks.add("new").id, problems(tasks)) == ("t5", [])


def test_a_submitter_killed_halfway_leaves_nothing(tasks, server):
    script = """if True:
        import os
        from taskloom import Orchestrator
        from taskloom_core.store.protocol import Store

        write = Store.write
        Store.write = lambda self, name, *rest: os.kill(os.getpid(), 9) if name == "add" else write(self, name, *rest)
        Orchestrator.connect().submit({"mainTask": {"title": "m"}, "subtasks": [{"title": "x" * 100}] * 20_000})
    """
    with running(sys.executable, "-c", script) as process:
        assert process.wait(60) == -9
    [stage] = server.client.scan_iter("taskloom:default:stage:*")
    assert (tasks.list().tasks, 0 < server.client.ttl(stage) <= 60) == ([], True)


def nested(depth):
    return plan([], *({"parent": level} for level in range(depth - 1)))


@pytest.mark.parametrize(
    ("limit", "attempt"),
    [
        (limits.TITLE, lambda tasks, size: tasks.add("x" * size)),
        (limits.DESCRIPTION, lambda tasks, size: tasks.add("x", description="x" * size)),
        (limits.TAGS, lambda tasks, size: tasks.add("x", tags=[*map(str, range(size))])),
        (limits.NOTE, lambda tasks, size: tasks.update(tasks.add("x").id, note="x" * size)),
        (limits.ERROR, lambda tasks, size: tasks.fail(tasks.add("x").id, "x" * size)),
        (limits.JSON_BYTES, lambda tasks, size: tasks.complete(tasks.add("x").id, "x" * (size - 2))),
        (limits.JSON_BYTES, lambda tasks, size: tasks.add("x", executionConfig={"params": {"a": "x" * (size - 8)}})),
        (limits.DEPTH, lambda tasks, size: tasks.submit(nested(size))),
        (limits.NOTES, lambda tasks, size: [tasks.update(task.id, note="x") for task in [tasks.add("x")] * size]),
        (limits.DESCRIPTION, lambda tasks, size: tasks.memories.add("x" * size)),
    ],
    ids=range(10),
)
def test_a_size_is_accepted_up_to_its_limit_and_refused_past_it(tasks, limit, attempt):
    attempt(tasks, limit)
    with pytest.raises(InvalidInputError, match=f"{limit}|{limit:,}"):
        attempt(tasks, limit + 1)


@linux_only
def test_huge_files_are_refused_within_a_cap_on_memory(tasks):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)

    with Path("huge.json").open("wb") as file:
        file.truncate(8 * 2**30)
    Path("aliases.yaml").write_text(
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    )
    Path("deep.json").write_text("[" * 1_000_000)
    write_plan({"mainTask": {"title": "x"}, "subtasks": [{"title": "x"}] * (limits.PLAN_TASKS + 1)}, "many.json")
    causes = {
        "huge.json": "longer than the limit",
        "aliases.yaml": "aliases expand",
        "deep.json": "recursion",
        "many.json": "at most 250000",
    }
    for name, cause in causes.items():
        assert cause in taskloom("submit", name, code=2, preexec_fn=cap).stderr
    assert "longer than the limit" in taskloom("import", "huge.json", code=2, preexec_fn=cap).stderr


def test_a_huge_request_body_is_refused(tasks):
    with gateway() as served, web_client(served.url, token_for(tasks)) as web:
        body, headers = (
            b" " * (33 * 2**20),
            {"content-type": "application/json", "accept": "application/json, text/event-stream"},
        )
        assert web.post("/mcp", content=body, headers=headers).status_code == 413
        assert "is over 4,194,304 bytes" in web.post("/api/tools/createTodo", content=body, headers=headers).text


def test_a_tasks_notes_are_limited_in_all(tasks):
    task, note = tasks.add("x"), "\U0001f9f5" * limits.NOTE
    for _ in range(limits.NOTE_BYTES // len(note.encode())):
        tasks.update(task.id, note=note)
    with pytest.raises(InvalidInputError, match="1048576 bytes in all"):
        tasks.update(task.id, note=note)
