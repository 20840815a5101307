"""An export restores whatever its size, whole or not at all."""

import json
from pathlib import Path

import pytest

from support.programs import taskloom
from support.servers import RedisServer
from support.store import job, plan
from taskloom import InvalidInputError, Orchestrator, StoreError, trackers
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.model import limits
from taskloom_core.todos.private_lists import Space


@pytest.fixture
def source(tasks):
    with Orchestrator.connect(workspace="source") as connected:
        yield connected


def save(source):
    Path("all.jsonl").write_text("\n".join(export_file.export(source.engine)))
    return Path("all.jsonl")


def fill(source):
    for task_id in source.submit(plan(*[[]] * 8, job("echo"))).task_ids[:-1]:
        source.complete(task_id, result=task_id * 100_000)
    source.add("linked", memories=[source.memories.add("kept").id])
    return save(source)


def test_the_limits_on_a_plan_and_on_other_trackers_files_do_not_bind_an_export(tasks, source, bring, monkeypatch):
    path = fill(source)
    for name in ("PLAN_BYTES", "IMPORT_BYTES", "PLAN_TASKS"):
        monkeypatch.setattr(limits, name, 5)
    assert (bring(path).tasks, tasks.get("t9").result) == (11, "t9" * 100_000)
    with pytest.raises(InvalidInputError, match="longer than the limit"):
        bring({"todos": []})


def test_a_new_task_may_depend_on_any_number_of_stored_ones(tasks, source, bring):
    ids = source.submit(plan(*[[]] * 1_200)).task_ids
    source.complete(ids[0])
    bring(save(source))
    last = source.add("last", dependencies=ids[:1_000]).id
    source.engine.write("update", {"id": last[1:], "keep": True, "dependencies": [one[1:] for one in ids[1_000:]]})
    assert bring(save(source)).tasks == 1
    assert (tasks.get(last).dependencies, tasks.get(last).state) == (ids, "pending")


@pytest.mark.parametrize("cut_at", ["stage", "add"])
def test_an_import_that_is_cut_short_shows_no_task_and_running_it_again_finishes_it(tasks, source, bring, cut_at):
    path, write, names = fill(source), tasks.engine.store.write, []

    def interrupted(name, *rest):
        names.append(name)
        assert tasks.list().tasks == []
        if name == cut_at and names.count("stage") > 1:
            raise KeyboardInterrupt
        return write(name, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks.engine.store, "write", interrupted)
        with pytest.raises(KeyboardInterrupt):
            importing.run(tasks.engine, trackers.read(path))
    assert tasks.list().tasks == []
    assert (bring(path).tasks, tasks.memories.count(), tasks.get("t11").linked_memories) == (11, 1, ["m1"])


def refused_alike(tasks, path, error, cause):
    keys = tasks.engine.redis.dbsize()
    for dry_run in (True, False):
        with pytest.raises(error, match=cause):
            importing.run(tasks.engine, trackers.read(path), dry_run=dry_run)
    assert tasks.engine.redis.dbsize() == keys


def test_a_dry_run_refuses_what_will_not_fit_in_redis(source, tmp_path):
    with RedisServer(tmp_path) as small, Orchestrator.connect(small.url) as tasks:
        tasks.list()
        small.client.config_set("maxmemory", small.client.info()["used_memory"] + 1_000_000)
        refused_alike(tasks, fill(source), StoreError, "maxmemory")


def test_a_dry_run_refuses_a_private_list_that_would_overflow(tasks, source, monkeypatch):
    for one in (tasks, source):
        Space(one.engine, "bo", "list").revise(lambda todos, one=one: todos.add(one.engine.workspace))
    path = fill(source)
    monkeypatch.setattr(limits, "OUTLINE_ITEMS", 1)
    refused_alike(tasks, path, InvalidInputError, "private list of bo")


def test_a_dry_run_refuses_tasks_that_nest_too_deeply(tasks):
    chain = [{"task": {"id": f"t{n + 1}", "title": "deep", "parentId": (n and f"t{n}") or None}} for n in range(131)]
    header = {"taskloom": {"format": 2, "workspace": "w", "lastTask": 131, "lastMemory": 0}}
    Path("deep.jsonl").write_text("\n".join(map(json.dumps, [header, *chain, {"end": {"lines": 132}}])))
    refused_alike(tasks, Path("deep.jsonl"), InvalidInputError, "130 deep")


def test_an_export_comes_through_a_pipe_with_a_bom_and_crlf(tasks, source):
    taskloom("import", "/dev/stdin", input="\ufeff" + fill(source).read_text().replace("\n", "\r\n"))
    assert tasks.get("t2").result == "t2" * 100_000
