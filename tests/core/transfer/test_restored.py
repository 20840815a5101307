"""Claims and named plans, once they have been restored."""

import json
from pathlib import Path

import pytest

from support.store import job, jump, plan
from taskloom import ConflictError, Orchestrator, ResultOf
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.store.engine import Engine


def restored(tasks, without=None):
    copy = Orchestrator(Engine(tasks.engine.server, "copy"), "ada")
    records = [*map(json.loads, export_file.export(tasks.engine))]
    for record in records:
        record.get("task", {}).pop(without, None)
    importing.run(copy.engine, export_file.read(map(json.dumps, records)))
    return copy


def test_a_claimed_task_arrives_ready_at_no_cost_unless_it_must_not_run_twice(tasks):
    ids = tasks.submit(plan([], {"executionConfig": {"retryOnFailure": False}}, [])).task_ids
    tasks.claim(limit=2)
    tasks.start(ids[2])
    copy = restored(tasks)
    assert [copy.get(one).state for one in ids] == ["ready", "failed", "running"]
    assert "retryOnFailure" in copy.get(ids[1]).execution_status.last_error
    assert copy.claim()[0].execution_status.attempts == 1


def test_a_claim_in_a_format_1_export_can_be_taken_again(tasks):
    export = json.loads((Path(__file__).parents[2] / "formats/format-1.json").read_text())["export"]
    importing.run(tasks.engine, export_file.read(map(json.dumps, export)))
    assert tasks.claim(todoId="t7")[0].execution_status.attempts == 1


@pytest.mark.parametrize("without", [None, "fingerprint"])
def test_a_restored_named_plan_is_the_same_plan_and_no_other(tasks, without):
    steps = [
        {"key": "a", "tags": ["x"], **job("echo", {"b": 1, "a": 2}, maxAttempts=3)},
        job("echo", {"value": ResultOf("a", "b")}),
        {"key": "later", "executionConfig": {"notBefore": "2100-01-01T00:00:00Z"}},
        {"parent": "later", "dependencies": [1], "priority": "low"},
        {"description": "last"},
    ]
    group = tasks.submit(plan(*steps, groupId="named"))
    jump(tasks, 1)
    tasks.add("added since", groupId="named")
    tasks.complete(group.task_ids[0], result={"b": 1})
    copy = restored(tasks, without)
    again = copy.submit(plan(*steps, groupId="named"))
    assert (again.created, again.task_ids) == (False, group.task_ids)
    for changed in (steps[:-1], [*steps, []], [*steps[:-1], {"description": "other"}], [*steps[:3], [], steps[4]]):
        with pytest.raises(ConflictError, match="different plan"):
            copy.submit(plan(*changed, groupId="named"))


def test_a_restored_named_plan_is_the_same_plan_although_its_tasks_were_edited(tasks):
    tasks.update(tasks.submit(plan([], groupId="named")).task_ids[0], title="edited")
    assert not restored(tasks).submit(plan([], groupId="named")).created
