import json

import pytest

from support.servers import RedisServer, free_port
from support.store import job, plan
from taskloom import ConflictError, InvalidInputError, NotFoundError, Orchestrator, ResultOf, UnavailableError
from taskloom_core.model.inputs import Changes
from taskloom_core.store.engine import Engine

TEXT = 'é 漢字 🧵 \x00 \x7f \u2028 "quoted" \\n / %s\n'
VALUES = [[], {}, 1234567890123456789, -(2**70), 0.1, 1.0, 0, False, "", "[]", TEXT, {TEXT: [None, [], {}]}]


def exactly(value):
    """Tells 1 from 1.0 and from true."""
    return json.dumps(value)


def test_params_and_results_come_back_exactly_for_agents(tasks):
    for value in VALUES:
        task_id = tasks.add("task", executionConfig={"params": {"value": value}}).id
        (claim,) = tasks.claim()
        tasks.complete(task_id, value, token=claim.claim_token)
        assert exactly([claim.execution_config.params, tasks.get(task_id).result]) == exactly([{"value": value}, value])


def test_params_and_results_come_back_exactly_for_workers(tasks, worker):
    group = tasks.submit(plan(*[job("work", {"value": value}) for value in VALUES]))
    worker.report(*[taken.completed(json.dumps(taken.params["value"])) for taken in worker.take(len(VALUES))])
    assert exactly(tasks.get(group.main_task_id).result) == exactly(VALUES)


def test_any_unicode_survives_in_every_text(tasks):
    config = {"toolsRequired": [TEXT]}
    tasks.submit(plan({"title": TEXT, "description": TEXT, "tags": [TEXT], "executionConfig": config}, groupId=TEXT))
    (claim,) = tasks.claim(agent=TEXT, tools=[TEXT], groupId=TEXT)
    task = tasks.set_state(claim.id, "failed", error=TEXT, note=TEXT, token=claim.claim_token).task
    texts = task.title, task.description, *task.tags, task.group_id, task.notes[0].text, task.history[0].by
    assert {*texts, task.execution_status.last_error, tasks.list(tags=[TEXT]).tasks[0].title} == {TEXT}


def test_a_long_error_is_shortened_between_characters_in_summaries_only(tasks):
    group = tasks.submit(plan([]))
    error = "a" + "🧵" * 200
    assert tasks.fail(group.task_ids[0], error).task.execution_status.last_error == error
    assert "🧵...)" in tasks.status(group.group_id).reason


def test_untidy_arguments_are_understood(tasks):
    tasks.add("first")
    task = tasks.add(
        "[1]", description="", dueDate=None, priority="HIGH", tags='["a"]', dependencies=[1, "1"], executionConfig="{}"
    )
    assert (task.title, task.description, task.priority) == ("[1]", None, "high")
    assert (task.tags, task.dependencies) == (["a"], ["t1"])
    assert tasks.get(2) == tasks.get("2") == tasks.get("T2") == task
    assert tasks.set_state(1, "Completed", token="").task.completed


def test_an_empty_token_or_group_means_none(tasks):
    stopped, ready = tasks.submit(plan([], [])).task_ids
    tasks.cancel(stopped)
    with pytest.raises(ConflictError, match="it is cancelled"):
        tasks.add_subtasks(stopped, [{"title": "child"}], token="")
    assert [row.id for row in tasks.ready("").tasks] == [ready]


def test_python_names_are_as_tolerant_as_camel_case_ones(tasks):
    tasks.add("task", due_date="", execution_config={"max_attempts": None})
    assert tasks.update(1, Changes(title="new"), dueDate="2030-01-31").task.due_date == "2030-01-31"
    assert [claim.title for claim in tasks.claim(todo_id=1, group_id="")] == ["new"]


@pytest.mark.parametrize("tasks", ["redis"], indirect=True)
@pytest.mark.parametrize(
    ("subtask", "message"),
    [
        ({"dependancies": []}, r'subtasks\[1\].dependancies is not a known name. Did you mean "dependencies"'),
        (job("work", maxAtempts=1), r'executionConfig.maxAtempts is not a known name. Did you mean "maxAttempts"'),
        ({"execution_config": {"maxAtempts": 1}}, 'Did you mean "maxAttempts"'),
        ({"title": " "}, "title"),
        ({"title": "x" * 1001}, "at most 1000"),
        ({"title": "\ud800"}, "title"),
        ({"priority": "urgent"}, "'low', 'medium' or 'high'"),
        ({"dueDate": "tomorrow"}, "ISO 8601"),
        ({"dependencies": [True]}, "key or index"),
        (job("two words"), "handler"),
        (job("work", maxAttempts=0), "maxAttempts"),
        (job("work", timeoutSeconds=float("nan")), "timeoutSeconds"),
        (job("work", notBefore="2030-01-31T09:00"), "zone"),
        (job("work", notBefore="9999-12-31T23:59:59-12:00"), "notBefore"),
        (job("work", notBefore="0001-01-01T00:00:00+12:00"), "notBefore"),
        (job("work", {"x": float("inf")}), "NaN or an infinity"),
        (job("work", {"x": object()}), "not JSON"),
        (job("work", {"x": "\ud800"}), "not JSON"),
        (job("work", {"x": "x" * 1_048_576}), "limit is 1,048,576"),
        (job("work", {"x": {"literal": ResultOf(0)}}), "can't be inside"),
    ],
)
def test_a_bad_subtask_is_named_and_its_plan_is_not_stored(tasks, subtask, message):
    for name in ({}, {"groupId": "named"}):
        with pytest.raises(InvalidInputError, match=message):
            tasks.submit(plan([], subtask, **name))
    assert tasks.engine.redis.keys() == []


def test_a_bad_argument_is_named_and_changes_nothing(tasks):
    task = tasks.add("task")
    for action, error, message in [
        (lambda: tasks.get("seven"), InvalidInputError, "not a task id"),
        (lambda: tasks.complete("t7"), NotFoundError, "no task t7"),
        (lambda: tasks.update(task.id, titel="new"), InvalidInputError, 'Did you mean "title"'),
        (lambda: tasks.update(task.id, dependencies=["t7"]), NotFoundError, "no task t7"),
        (lambda: tasks.set_state(task.id, "done"), InvalidInputError, "'completed'"),
        (lambda: tasks.set_state(task.id, "running", result=1), InvalidInputError, "A result goes with"),
        (lambda: tasks.complete(task.id, float("nan")), InvalidInputError, "NaN"),
        (lambda: tasks.list(limit=0), InvalidInputError, "limit"),
        (lambda: tasks.status([]), InvalidInputError, "Name from 1"),
        (lambda: tasks.status(task.id), NotFoundError, "no group"),
    ]:
        with pytest.raises(error, match=message):
            action()
    assert tasks.get(task.id) == task


def test_an_unreachable_redis_is_named_without_its_password():
    port = free_port()
    with pytest.raises(UnavailableError, match=f"Can't reach Redis at .*:{port}.*TASKLOOM_REDIS_URL") as caught:
        Orchestrator.connect(f"redis://:hunter2@127.0.0.1:{port}")
    assert "hunter2" not in str(caught.value)


def test_a_write_while_redis_is_away_says_so_and_stores_nothing(tmp_path):
    with RedisServer(tmp_path / "redis") as server, Orchestrator.connect(server.url) as tasks:
        kept = tasks.add("kept").id
        server.kill()
        with pytest.raises(UnavailableError, match="Can't reach Redis"):
            Orchestrator(Engine(tasks.engine.server, "default", patience=0.05), "ada").add("lost")
        server.start()
        assert [row.id for row in tasks.list().tasks] == [kept]
