"""A new kind of hold takes one Lua file. trial_hold.lua is one, added here to a copy of the engine."""

import shutil
from pathlib import Path

import pytest

from support.store import elapse, job, plan, problems
from taskloom import BlockedError, Orchestrator
from taskloom_core.admin.transfer import export_file
from taskloom_core.administration import Administration
from taskloom_core.store import lua_loader
from taskloom_core.store.engine import Engine

FROZEN = {"tags": ["frozen", "other"]}


@pytest.fixture(scope="module", autouse=True)
def _library_with_the_hold(tmp_path_factory):
    copy = shutil.copytree(lua_loader.LUA_DIRECTORY, tmp_path_factory.mktemp("engine") / "lua")
    shutil.copy(Path(__file__).with_name("trial_hold.lua"), copy / "model/holds/frozen.lua")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lua_loader, "LUA_DIRECTORY", copy)
        lua_loader.library.cache_clear()
        yield
    lua_loader.library.cache_clear()


@pytest.fixture
def states(tasks, states):
    """Also checks the store's invariants at each look."""

    def checked(*ids):
        assert problems(tasks) == []
        return states(*ids)

    return checked


def restored(tasks):
    """Another workspace, made from an export of this one."""
    other = Orchestrator(Engine(tasks.engine.server, "other"), "ada")
    Administration.of(other).import_cargo(export_file.read(Administration.of(tasks).export(pytest.fail)), dry_run=False)
    return other


def thaw(tasks, task_id):
    tasks.engine.run(tasks.engine.store.write("thaw", {"id": task_id.removeprefix("t")}))


def test_a_status_says_why_it_is_held(tasks):
    group = tasks.submit(plan(FROZEN))
    for status in (tasks.status(group.group_id), tasks.status(group.task_ids)):
        assert status.reason == 't2 "step 0" can\'t start: it is frozen. Thaw t2 first.'


def test_it_is_refused_with_a_reason_until_it_is_thawed(tasks, states):
    group = tasks.submit(plan(FROZEN))
    (held,) = group.task_ids
    assert tasks.status(group.group_id).outcome == "waiting"
    for move in (tasks.start, tasks.complete, lambda task_id: tasks.claim(todo_id=task_id)):
        with pytest.raises(BlockedError, match="it is frozen"):
            move(held)
    tasks.set_state(held, "pending")
    Administration.of(tasks).repair()
    assert states(held) == ["pending"]
    assert not tasks.claim()
    thaw(tasks, held)
    assert states(held) == ["ready"]
    assert tasks.get(held).tags == ["other"]


def test_a_worker_gets_it_only_after_its_dependency_and_the_thaw(tasks, states, worker):
    _, held = tasks.submit(plan(job("work"), job("work", None, [0], maxAttempts=2) | {"tags": ["frozen"]})).task_ids
    worker.report(worker.take()[0].completed("1"))
    assert states(held) == ["pending"]
    assert worker.take_ids() == []
    thaw(tasks, held)
    assert worker.take_ids() == [held]


def test_it_stays_held_through_a_cancel_a_retry_and_a_reset(tasks, states):
    held = tasks.add("held", **FROZEN).id
    for move, state in ((tasks.cancel, "cancelled"), (tasks.retry, "pending"), (tasks.reset, "pending")):
        move(held)
        assert states(held) == [state]


def test_deleting_it_lets_its_container_complete(tasks, states):
    _, done = tasks.submit(plan(FROZEN, [])).task_ids
    tasks.complete(done)
    tasks.delete("t2")
    assert states("t1") == ["completed"]


def test_a_container_holds_its_subtasks(tasks, states):
    box = tasks.add("box", **FROZEN).id
    inner = tasks.add_subtasks(box, plan({}, FROZEN)["subtasks"]).task_ids
    assert states(*inner) == ["pending", "pending"]
    thaw(tasks, box)
    assert states(*inner) == ["ready", "pending"]


def test_it_is_still_held_after_an_export_and_an_import(tasks):
    held = tasks.add("held", **FROZEN).id
    other = restored(tasks)
    assert (other.get(held).state, problems(other)) == ("pending", [])
    thaw(other, held)
    assert (other.get(held).state, problems(other)) == ("ready", [])


def test_a_task_with_no_option_is_held(tasks):
    assert tasks.add("held", tags=["frozen"]).state == "pending"


@pytest.mark.parametrize(("before", "after", "state"), [([], ["frozen"], "pending"), (["frozen"], [], "ready")])
def test_an_edit_of_its_tags_holds_or_releases_it(tasks, states, before, after, state):
    task_id = tasks.add("task", tags=before).id
    tasks.update(task_id, tags=after)
    assert states(task_id) == [state]


def test_tagging_a_container_holds_its_subtasks(tasks, states):
    (inner,) = tasks.submit(plan({})).task_ids
    tasks.update("t1", tags=["frozen"])
    assert states(inner) == ["pending"]


def test_leaving_a_frozen_group_releases_it(tasks, states):
    box = tasks.add("box", **FROZEN).id
    inner, _ = tasks.add_subtasks(box, plan({}, {})["subtasks"]).task_ids
    tasks.update(inner, group_id=tasks.submit(plan([])).group_id)
    assert states(inner) == ["ready"]


def test_a_thaw_leaves_it_waiting_for_its_time(tasks, states):
    held = tasks.add("held", tags=["frozen"], executionConfig={"notBefore": "2999-01-01T00:00:00Z"}).id
    assert states(held) == ["pending"]
    thaw(tasks, held)
    assert states(held) == ["scheduled"]


def test_one_that_is_tagged_while_it_runs_is_held_before_its_retry(tasks, states, worker):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    worker.take()
    tasks.update(task_id, tags=["frozen"])
    elapse(tasks, 60)
    elapse(tasks, 60)
    assert states(task_id) == ["pending"]


def test_one_that_is_tagged_while_it_runs_is_held_after_an_import(tasks):
    task_id = tasks.add("task").id
    tasks.claim()
    tasks.update(task_id, tags=["frozen"])
    assert restored(tasks).get(task_id).state == "pending"
