"""Each declared option works on every path. The options are read from their declarations, so none can be missed."""

from typing import get_args

import pytest

from taskloom import Orchestrator
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.admin.transfer.records import TaskRecord
from taskloom_core.model import options
from taskloom_core.model.inputs import Changes, MainTask, Subtask, Todo
from taskloom_core.model.option_storage import declared_in
from taskloom_core.model.outputs import Claim, Task
from taskloom_core.store.wire import stored_names

# Two values of each option, as a view shows them. A new option needs a line here.
VALUES = {
    "description": ("About it", "Other words"),
    "tags": (["a", "b"], ["c"]),
    "priority": ("high", "low"),
    "dueDate": ("2031-01-31", "2032-02-01T09:00:00Z"),
    "verificationMethod": ("Run the tests", "Read it"),
    "verifier": ("human", "human"),
    "check": ({"handler": "test", "params": {"path": "a"}, "rounds": 2, "timeoutSeconds": 1.5}, {"handler": "lint"}),
    "allowFailure": (True, True),
    "runWhen": ("finished", "failed"),
    "assignee": ("human", "ada"),
    "waitFor": ({"signal": "paid", "timeoutSeconds": 60}, {"signal": "sent"}),
    "executionConfig": (
        {"handler": "work", "maxAttempts": 5, "retryOnFailure": False},
        {"toolsRequired": ["git"], "retryOnFailure": True},
    ),
}
CONFIG_VALUES = {
    "handler": ("work", "rest"),
    "params": ({"n": 1}, {"m": [None]}),
    "toolsRequired": (["git"], ["make", "cc"]),
    "retryOnFailure": (False, True),
    "maxAttempts": (5, 1),
    "timeoutSeconds": (1.5, 60),
    "notBefore": ("2131-01-31T09:00:00Z", "2132-01-31T09:00:00.250000Z"),
}
ALWAYS_SET = {"priority"}
CASES = [
    *(pytest.param(option, False, id=option.name) for option in options.OPTIONS),
    *(pytest.param(option, True, id=option.name) for option in options.CONFIG_OPTIONS),
]


def stored(tasks, task_id):
    """The names of the options' texts and settings that the engine has for a task."""
    view = tasks.engine.read("get", {"ids": [task_id[1:]]})[0]
    return {
        *view.keys() & {*stored_names.TEXTS, *dict(stored_names.RARE_TEXTS)},
        *view[stored_names.SETTINGS_KEY].keys() & stored_names.SETTINGS,
    }


@pytest.mark.parametrize(("option", "is_in_config"), CASES)
def test_an_option_survives_a_plan_an_export_and_an_edit_and_leaves_nothing_when_cleared(tasks, option, is_in_config):
    name = option.published_name
    first, second = (CONFIG_VALUES if is_in_config else VALUES)[name]
    if is_in_config:
        base = {"retryOnFailure": True, "maxAttempts": 2}
        name, first, second = "executionConfig", base | {name: first}, base | {name: second}

    subtasks = [
        {"title": "first"},
        {"title": "planned", "dependencies": [0], name: first},
        {"title": "plain", "dependencies": [0]},
    ]
    *_, planned, plain = tasks.submit({"mainTask": {"title": "main"}, "subtasks": subtasks}).task_ids
    added = tasks.add({"title": "added", "groupId": "g1", "dependencies": ["t2"], name: first}).id
    assert tasks.get(plain).dump().get(name) != first
    assert tasks.get(planned).dump()[name] == tasks.get(added).dump()[name] == first

    with Orchestrator.connect(workspace="copy") as copy:
        importing.run(copy.engine, export_file.read(export_file.export(tasks.engine)))
        assert copy.get(planned) == tasks.get(planned)
        assert stored(copy, planned) == stored(tasks, planned)

    assert tasks.update(plain, {name: first}).task.dump()[name] == first
    assert stored(tasks, plain) == stored(tasks, planned)
    assert tasks.update(planned, {name: second}).task.dump()[name] == second

    if name not in ALWAYS_SET:
        assert name not in tasks.update(plain, clear=[name, *["verificationMethod"] * (name == "verifier")]).task.dump()
        assert stored(tasks, plain) == {"title"}


def test_only_options_and_the_two_links_to_other_tasks_can_be_cleared():
    declared = {option.published_name for option in options.OPTIONS}
    assert set(get_args(options.Clearable)) == declared - ALWAYS_SET | {"dependencies", "groupId"}


def test_no_model_has_an_option_that_was_declared_apart_from_the_others():
    declared = set(options.TaskOptions.model_fields)
    assert set(MainTask.model_fields) - set(options.CommonOptions.model_fields) == {"title"}
    assert set(Subtask.model_fields) ^ declared == {"title", "key", "dependencies", "parent"}
    assert set(Todo.model_fields) ^ declared == {"title", "group_id", "dependencies"}
    for model in (Changes, Task, TaskRecord):
        assert declared <= set(model.model_fields)


def test_no_two_options_share_a_place_and_an_edit_can_leave_each_alone():
    for names in (stored_names.TEXTS, stored_names.SETTINGS):
        assert len(set(names)) == len(names)
    assert {option.default for option in options.OPTIONS} == {None}


def test_an_option_that_does_not_say_how_it_is_stored_is_refused():
    class Careless(options.TaskOptions):
        colour: str | None = None

    with pytest.raises(TypeError, match="colour does not say how it is stored"):
        declared_in(Careless)


@pytest.mark.parametrize("model", [Task, Claim])
def test_a_view_starts_with_what_identifies_the_task(model):
    names = list(model.model_json_schema()["properties"])
    assert names[:6] == ["id", "title", "completed", "createdAt", "executionStatus", "description"]
    assert names[names.index("verificationMethod") - 1] == "notes"
