from pathlib import Path

import pytest

from support.store import job, plan
from taskloom import ConflictError, InputOf, InvalidInputError, NotFoundError, Plan, ResultOf

FILE = """
groupId: release
inputs: {version: {description: What to release}, channel: {default: stable}}
mainTask: {title: Release}
subtasks:
  - key: publish
    title: Publish
    check: {handler: test, params: {of: {fromInput: version}}}
    executionConfig: {params: {to: [{fromInput: channel}], version: {fromInput: version}}}
"""


@pytest.fixture
def release():
    Path("plan.yaml").write_text(FILE)
    return Plan.read("plan.yaml")


def test_inputs_are_data_and_part_of_a_named_plans_identity(tasks, release):
    sly = {"fromTask": "t1"}
    group = tasks.submit(release, inputs={"version": sly})
    task = tasks.get("release/publish")
    assert (task.execution_config.params, task.check.params) == ({"to": ["stable"], "version": sly}, {"of": sly})
    assert (group.keys, tasks.submit(release, inputs={"version": sly, "channel": "stable"}).created) == (
        {"publish": "t2"},
        False,
    )
    with pytest.raises(ConflictError, match="a different plan"):
        tasks.submit(release, inputs={"version": "2"})


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, 'needs the input "version" .What to release.'),
        ({"version": 1, "chanel": 2}, 'Did you mean "channel"'),
        ({"version": ResultOf(0)}, "is not JSON"),
    ],
)
def test_a_missing_unknown_or_unfit_input_is_refused(tasks, release, inputs, cause):
    with pytest.raises(InvalidInputError, match=cause):
        tasks.submit(release, inputs=inputs)


def test_an_input_that_the_plan_does_not_declare_is_refused(tasks):
    with pytest.raises(InvalidInputError, match="not an input"):
        tasks.submit(plan(job("work", {"a": InputOf("b")}), inputs={"c": {"default": 1}}))


def test_a_key_works_wherever_an_id_does_and_follows_its_task(tasks):
    for name in ("a/b", "other"):
        tasks.submit(plan({"key": "src/x.py"}, {"key": "test"}, groupId=name))
    assert tasks.add("after", dependencies=["a/b/src/x.py", "other/test"]).dependencies == ["t2", "t6"]
    assert tasks.claim(group_id="other", todo_id="test")[0].id == "t6"
    added = tasks.add_subtasks("t1", [{"title": "more", "key": "more", "dependencies": ["test"]}])
    assert tasks.get(added.keys["more"]).dependencies == ["t3"]
    tasks.update("a/b/more", group_id="other")
    assert tasks.get("other/more").id == added.keys["more"]
    with pytest.raises(NotFoundError, match='key "a/b/more"'):
        tasks.get("a/b/more")


def test_a_key_that_two_tasks_of_a_group_have_names_neither(tasks):
    tasks.submit(plan({"key": "part"}))
    [second] = tasks.add_subtasks("t1", [{"title": "again", "key": "part"}]).task_ids
    with pytest.raises(InvalidInputError, match="Several tasks"):
        tasks.skip("g1/part")
    tasks.delete(second)
    assert tasks.get("g1/part").id == "t2"
