import pytest

from support.programs import taskloom, taskloom_json, worker
from support.servers import RedisServer
from support.store import job, jump, plan, problems
from taskloom_core.admin import checking, repair
from taskloom_core.claiming.worker_session import Session

P = "taskloom:default:"


def busy_workspace(tasks):
    later = {"executionConfig": {"notBefore": "2100-01-01T00:00:00Z"}}
    tasks.submit(
        plan(
            job("step", {"i": 1}),
            job("step", {"i": 2}),
            [0, 1],
            {"tags": ["x"], "dueDate": "2030-01-31"},
            {"parent": 3},
            later,
        )
    )
    tasks.claim()
    session = Session(tasks.engine, "w", ["step"], "s1")
    session.enlist({}, {})
    session.exchange(1, [], 1)


def rewrite(client, number, old, new):
    record = client.hget(P + "tasks", number).decode()
    assert old in record
    client.hset(P + "tasks", number, record.replace(old, new))


DAMAGE = {
    "a lane": lambda client: client.delete(P + "index"),
    "a stray member": lambda client: client.zadd(P + "index", {"a1a4": 0}),
    "dependents": lambda client: client.delete(P + "dependents"),
    "children": lambda client: client.hset(P + "children", "1", "0 2"),
    "blockers": lambda client: rewrite(client, "4", '"1",3,2,', '"1",3,0,'),
    "counts": lambda client: rewrite(client, "5", "[0,0,1,0,0,0,0,0]", "[0,0,0,0,0,0,0,0]"),
    "a container's state": lambda client: rewrite(client, "1", '["running"', '["failed"'),
    "the other indexes": lambda client: client.delete(
        *(P + name for name in ("timers", "due", "groups", "load", "sessions", "lane:tag:x"))
    ),
    "a queue": lambda client: client.delete("rq:queue:default.step.medium"),
    "a ticket": lambda client: client.delete("rq:job:default-t3-1"),
    "leftovers": lambda client: (
        client.hset(P + "result", "99", "1"),
        client.rpush(P + "notes:99", "x"),
        client.set(P + "scratch", 1),
    ),
    "the last id": lambda client: client.hset(P + "meta", "last_id", 2),
}


@pytest.mark.parametrize("what", DAMAGE)
def test_damage_to_what_is_derived_is_found_and_mended(tasks, server, what):
    busy_workspace(tasks)
    before = tasks.graph("g1")
    DAMAGE[what](server.client)
    assert list(checking.problems(tasks.engine)) != []
    repair.repair(tasks.engine)
    assert (problems(tasks), tasks.graph("g1")) == ([], before)


def test_doctor_exits_with_0_only_when_the_invariants_hold(tasks, server):
    busy_workspace(tasks)
    assert taskloom("doctor").stdout.endswith('Workspace "default" is in format 2.\nEvery invariant holds.\n')
    server.client.delete(P + "index")
    assert "Problem: index is wrong" in taskloom("doctor", code=1).stdout
    server.client.hset(P + "meta", "operation", '{"name": "nothing that can go on"}')
    assert taskloom_json("doctor", "--repair")["problems"] == []
    server.client.hset(P + "meta", "format", 3)
    assert "Upgrade Taskloom" in taskloom("doctor", "--repair", code=1).stderr
    server.client.hset(P + "meta", "format", 2)


def test_a_server_without_persistence_is_reported(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "no") as server, worker("--redis-url", server.url) as process:
        assert "appendonly off" in taskloom("doctor", "--redis-url", server.url).stdout
        assert "appendonly off" in process.log.read_text()


def test_prune_takes_only_whole_old_finished_groups_that_nothing_depends_on(tasks):
    def group(name, *subtasks, finish=tasks.complete):
        ids = tasks.submit(plan(*subtasks, groupId=name)).task_ids
        finish(ids[0])
        return ids[0]

    group("after-old", [group("old", [])])
    tasks.add("open", dependencies=[group("needed", [])])
    group("cancelled", [], finish=tasks.cancel)
    group("failed", [], finish=lambda task_id: tasks.fail(task_id, "no"))
    group("half", [], [])
    tasks.complete(tasks.add("in no group").id)
    jump(tasks, 8 * 86_400)
    group("recent", [])
    before = tasks.list().tasks
    dry = taskloom_json("prune", "--older-than", "1w", "--dry-run")
    assert (sorted(dry["groups"]), dry["tasks"], tasks.list().tasks) == (["after-old", "cancelled", "old"], 7, before)
    assert taskloom_json("prune", "--older-than", "7d") == dry | {"dryRun": False}
    assert [one.main_task.group_id for one in tasks.overview().groups] == ["recent", "half", "failed", "needed"]
    assert "such as 30d" in taskloom("prune", "--older-than", "30", code=2).stderr
