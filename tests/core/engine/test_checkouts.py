"""Work stays in the checkout that submitted it."""

import json

import pytest

from support.store import job, plan
from taskloom import ConflictError, InvalidInputError, Orchestrator
from taskloom_core.projects.places import Place
from taskloom_core.store.engine import Engine


@pytest.fixture
def checkout(tasks):
    """The library as a process in another checkout has it."""

    def enter(name, repository="repo", tree=None, commands=()):
        known = {"tree": tree or name, "path": f"/{name}", "commands": dict.fromkeys(commands, True)}
        description = json.dumps(known | ({"repository": repository} if repository else {}))
        place = Place(checkout={"id": name, "description": description})
        return Orchestrator(Engine(tasks.engine.server, "default", place=place), "ada")

    return enter


def drain(worker, free=100):
    taken = []
    while (exchange := worker.trade(free=free - len(taken))).again == 0 or exchange.assignments:
        taken += exchange.assignments
    return taken


def ids(assignments):
    return [assignment.task_id for assignment in assignments]


@pytest.mark.parametrize("repository", ["repo", None])
def test_a_worker_never_takes_the_work_of_another_checkout_of_its_repository(checkout, enlist, states, repository):
    main, branch = checkout("main"), checkout("branch", repository)
    theirs = branch.submit(plan(job("work"), job("work"))).task_ids
    ours = main.add("ours", executionConfig={"handler": "work"}).id
    assert ids(drain(enlist(engine=main.engine))) == [ours]
    assert states(*theirs) == ["ready", "ready"]
    assert ids(drain(enlist(engine=branch.engine))) == theirs


def test_work_from_no_checkout_runs_anywhere(tasks, checkout, enlist):
    task = tasks.add("anywhere", executionConfig={"handler": "work"})
    assert ids(drain(enlist(engine=checkout("main").engine))) == [task.id]


def test_another_project_serves_only_handlers_that_the_submitter_lacks(checkout, enlist):
    web, api = checkout("web", commands=["test"]), checkout("api", "other")
    enlist("lint", engine=web.engine)
    group = web.submit(plan(job("test"), job("lint"), job("deploy")))
    assert ids(drain(enlist("test", "lint", "deploy", engine=api.engine))) == group.task_ids[2:]


def test_a_retry_subtasks_and_a_move_keep_the_checkout(tasks, checkout, enlist):
    main, branch = checkout("main"), checkout("branch")
    here, there = enlist(engine=main.engine), enlist(engine=branch.engine)
    group = main.submit(plan({}))
    [added] = branch.add_subtasks(group.main_task_id, [{"title": "added", **job("work")}]).task_ids
    loose = branch.add("loose", executionConfig={"handler": "work"}).id
    main.update(loose, groupId=group.group_id, priority="low")
    assert drain(here) == []
    first, second = drain(there)
    [child] = tasks.add_subtasks(added, [{"title": "child", **job("work")}], token=first.token).task_ids
    there.report(second.failed("No.", None, False))
    main.retry(loose)
    assert (drain(here), ids(drain(there))) == ([], [child, loose])


def test_naming_a_handler_submits_the_work_from_there(checkout, enlist):
    main, branch = checkout("main"), checkout("branch")
    task = main.add("by hand")
    branch.update(task.id, executionConfig={"handler": "work"})
    main.update(task.id, executionConfig={"handler": "work", "timeoutSeconds": 5})
    assert (drain(enlist(engine=main.engine)), ids(drain(enlist(engine=branch.engine)))) == ([], [task.id])


def test_a_limit_holds_across_checkouts_and_waiting_work_can_be_cancelled(checkout, enlist):
    main, branch = checkout("main"), checkout("branch")
    limits = {"work": {"concurrency": 2}}
    here, there = enlist(engine=main.engine, limits=limits), enlist(engine=branch.engine, limits=limits)
    aside = branch.submit(plan(*[job("work")] * 3))
    assert drain(here) == []
    assert [(one.name, one.waiting) for one in main.handlers()] == [("work", 3)]
    assert (here.renew().waiting, there.renew().waiting) == (0, 3)
    branch.submit(plan(*[job("work")] * 3))
    running = drain(there)
    assert len(running) == 2
    branch.cancel(aside.main_task_id)
    assert drain(there) == []
    there.report(*[one.completed("1") for one in running])
    assert len(drain(there)) == 2


def test_a_named_plan_of_another_checkout_is_not_taken_for_this_ones(checkout):
    main, branch, named = checkout("main"), checkout("branch"), plan(job("work"), groupId="tests")
    main.submit(named)
    with pytest.raises(ConflictError, match="was submitted from /main"):
        branch.submit(named)
    assert not main.submit(named).created
    again = branch.submit(named, again=True)
    assert (again.created, again.group_id) == (True, "tests-3")


def test_each_attempt_records_its_directory(tasks, enlist):
    worker = enlist("build", "test")
    worker.enlist({"build": '{"directory": "/a"}', "test": '{"directory": "/a/b"}'}, {})
    build, test = tasks.submit(plan(job("build"), job("test"))).task_ids
    taken = {one.task_id: one for one in worker.take(2)}
    worker.report(taken[build].completed("1"), taken[test].failed("No.", None, False))
    assert [tasks.get(task_id).history[0].directory for task_id in (build, test)] == ["/a", "/a/b"]


def test_a_worker_of_another_checkout_judges_no_params(tasks, checkout, enlist):
    main, branch = checkout("main"), checkout("branch")
    for client, name in ((main, "old"), (branch, "new")):
        schema = {"properties": {name: {}}, "additionalProperties": False}
        enlist(engine=client.engine).enlist({"work": json.dumps({"parameters": schema})}, {})
        tasks.engine.redis.hset(f"rq:worker:{name}", "taskloom_checkout", client.engine.place.checkout_id)
        tasks.engine.redis.sadd("rq:workers:default.work.medium", f"rq:worker:{name}")
    main.submit(plan(job("work", {"old": 1})))
    with pytest.raises(InvalidInputError, match='"old" is not a parameter'):
        branch.submit(plan(job("work", {"old": 1})))
    third = checkout("third")
    group = third.submit(plan(job("work", {"other": 1})))
    assert "until a worker runs in /third" in group.warnings[0]
    assert main.status(group.group_id).reason == group.warnings[0]
