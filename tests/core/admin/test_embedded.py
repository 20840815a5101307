"""The embedded server survives its own accidents."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.programs import is_alive, taskloom
from support.store import plan
from support.waiting import until
from taskloom import Orchestrator, StoreError, UnavailableError
from taskloom_core.admin import pruning
from taskloom_core.store.embedded import data_files, embedded_server, memory_limit

MB = 2**20


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded_server, "_SOCKET_SECONDS", 0.2)
    monkeypatch.setattr(data_files, "_STILL_SECONDS", 0.3)
    yield tmp_path / "data"
    embedded_server.stop(tmp_path / "data")


@pytest.fixture(params=["on PATH", "bundled"])
def either_server(request, monkeypatch):
    if request.param == "bundled":
        monkeypatch.setattr(shutil, "which", lambda _: None)


def titles(tasks):
    return [row.title for row in tasks.list().tasks]


def stored_titles(data):
    embedded_server.stop(data)
    with Orchestrator.connect() as tasks:
        return titles(tasks)


def stopped_log(data, *added):
    with Orchestrator.connect() as tasks:
        for title in added:
            tasks.add(title)
    embedded_server.stop(data)
    [log] = (data / "redis/appendonlydir").glob("*.incr.aof")
    return log


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 300 * MB}),
        ("0::/not/mounted/here", {"memory.max": 300 * MB}),
        ("5:cpu:/x\n4:memory:/a", {"memory/a/memory.limit_in_bytes": 300 * MB, "memory/x/memory.limit_in_bytes": 1}),
    ],
)
def test_maxmemory_is_a_third_of_the_tightest_control_group(tmp_path, membership, files):
    assert memory_limit.maxmemory(tmp_path) == psutil.virtual_memory().total // 3
    for name, text in [("../../../proc/self/cgroup", membership), *files.items()]:
        path = (tmp_path / "sys/fs/cgroup" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert memory_limit.maxmemory(tmp_path) == 100 * MB


@pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's resource limits")
def test_the_server_gets_a_maxmemory_that_fits_its_resource_limit(data):
    taskloom("server", "url", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (600 * MB,) * 2))
    with Orchestrator.connect() as tasks:
        assert tasks.engine.server.info()["maxmemory"] == 200 * MB


@pytest.mark.usefixtures("either_server")
def test_a_store_that_is_over_its_maxmemory_starts_and_can_be_pruned(data, monkeypatch):
    with Orchestrator.connect() as tasks:
        for task_id in tasks.submit(plan(*[[]] * 10)).task_ids:
            tasks.complete(task_id, "x" * 1_000_000)
    embedded_server.stop(data)
    monkeypatch.setattr(memory_limit, "maxmemory", lambda: 6 * MB)
    with Orchestrator.connect() as tasks:
        with pytest.raises(StoreError, match="out of memory"):
            tasks.add("new")
        assert list(pruning.prune(tasks.engine, 0)) == ["g1"]
        assert tasks.add("new").title == "new"


@pytest.mark.usefixtures("either_server")
@pytest.mark.parametrize("unsynced", [b"", b"*", b"*1\r\n$5\r\nMULTI\r\n*4\r\n$4\r\nHS"])
def test_zeros_at_the_end_of_the_log_cost_no_acknowledged_write_and_are_kept(data, unsynced):
    log = stopped_log(data, "a", "b")
    log.write_bytes(damaged := log.read_bytes() + unsynced + bytes(5000))
    stopped_log(data, "c")
    assert stored_titles(data) == ["a", "b", "c"]
    assert [kept.read_bytes() for kept in (data / "redis").glob("damaged-*")] == [damaged]


@pytest.mark.usefixtures("either_server")
def test_other_damage_changes_nothing_and_its_advice_works(data):
    log = stopped_log(data, "a")
    log.write_bytes(damaged := log.read_bytes() + bytes(50) + b"*1\r\n$4\r\nPING\r\n")
    with pytest.raises(StoreError, match="data is damaged") as refusal:
        Orchestrator.connect()
    assert log.read_bytes() == damaged
    subprocess.run(["sh", "-c", str(refusal.value).partition("--repair: ")[2]], input=b"y\n", check=True)
    assert stored_titles(data) == ["a"]
    assert [kept.read_bytes() for kept in (data / "redis").glob("damaged-*/*.incr.aof")] == [damaged]


def test_redis_6_on_the_path_is_passed_over(data, tmp_path, monkeypatch):
    (old := tmp_path / "redis-server").write_text("#!/bin/sh\necho 'Redis server v=6.0.16 sha=00000000:0 bits=64'\n")
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    stopped_log(data, "a")
    assert stored_titles(data) == ["a"]


@pytest.mark.usefixtures("either_server")
def test_a_server_whose_socket_was_deleted_is_seen_restarted_and_stopped(data):
    def delete_the_socket():
        with Orchestrator.connect() as tasks:
            tasks.add("a")
            info = tasks.engine.server.info()
            Path(tasks.engine.redis.config_get("unixsocket")["unixsocket"]).unlink()
        return info["process_id"]

    servers = [delete_the_socket(), delete_the_socket()]
    assert (embedded_server.is_running(data), embedded_server.stop(data), embedded_server.is_running(data)) == (
        True,
        True,
        False,
    )
    until(lambda: not any(map(is_alive, servers)))
    assert stored_titles(data) == ["a", "a"]


def copy(source, target):
    shutil.copytree(source, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("socket"))


@pytest.mark.parametrize("removed", ["", "redis/appendonlydir", None], ids=["all", "the logs", "nothing"])
def test_a_live_process_writes_to_a_restored_store_and_not_to_the_files_that_it_replaced(data, tmp_path, removed):
    stopped_log(data, "backed up")
    copy(data, tmp_path / "backup")
    with Orchestrator.connect() as live:
        embedded_server.stop(data)
        live.add("undone by the restore")
        replaced = live.engine.server.info()["process_id"]
        if removed is not None:
            shutil.rmtree(data / removed)
            live.engine.patience = 0
            with pytest.raises(UnavailableError, match="missing or being restored"):
                live.add("refused")
            assert not (data / removed).exists()
            live.engine.patience = 15
        copy(tmp_path / "backup" / (removed or ""), data / (removed or ""))
        live.add("after")
    until(lambda: not is_alive(replaced))
    assert stored_titles(data) == ["backed up", "after"]


def test_a_frozen_server_is_reported_and_not_waited_for(data, monkeypatch):
    with Orchestrator.connect() as tasks:
        server = psutil.Process(tasks.engine.redis.info()["process_id"])
    monkeypatch.setattr(embedded_server, "_REPLY_SECONDS", 0.1)
    monkeypatch.setattr(embedded_server, "_SILENT_SECONDS", 0.3)
    server.suspend()
    try:
        with pytest.raises(UnavailableError, match="has not answered"):
            embedded_server.ensure(data)
    finally:
        server.resume()
