from pathlib import Path

import pytest

from support.programs import record, taskloom, worker
from support.store import elapse, finish, job, plan
from support.waiting import until
from taskloom import InvalidInputError, ResultOf

EXACT = {
    "empty": [],
    "none": {},
    "big": 9223372036854775807123,
    "text": "ü \U0001f9f5 \x00 \u2028 \\/",
    "tiny": 0.1 + 0.2,
}


def test_values_pass_through_sync_and_async_handlers_exactly(tasks):
    with worker():
        done = finish(tasks, *(job(name, {"value": value}) for name in ("echo", "echo_async") for value in (EXACT, [])))
    assert [task.result for task in done] == [EXACT, [], EXACT, []]


def test_params_are_converted_to_the_signatures_types(tasks):
    with worker():
        [task] = finish(tasks, job("typed.v2", {"day": "2030-01-31", "parcel": {"weight": 1.5}}))
    assert task.result == {"weekday": 3, "weight": 3.0, "day": "2030-01-31"}


def test_a_failure_is_recorded_with_its_traceback_and_retried_under_the_same_key(tasks):
    with worker():
        [task] = finish(tasks, job("flaky", {"failures": 1}))
    assert (task.result, task.execution_status.attempts) == ({"attempt": 2}, 2)
    failed, completed = task.history
    assert (failed.outcome, failed.error, completed.outcome) == ("failed", "ValueError: attempt 1 broke", "completed")
    assert "handlers.py" in failed.traceback
    assert "attempt.py" not in failed.traceback
    first, second = record()
    assert first == second


def test_each_way_of_failing_names_its_cause_and_the_worker_carries_on(tasks):
    misfit = tasks.submit(plan(job("step", {"i": "many"})))  # no worker is there yet to check it against
    causes = {"permanent": "no such customer", "object": "not JSON", "nan": "NaN", "huge": "the limit is 1,048,576"}
    with worker():
        done = finish(
            tasks, *(job("ends", {"how": how}) for how in causes), job("ends", {"how": "exit"}, maxAttempts=1)
        )
        assert finish(tasks, job("step", {"i": 1}))[0].completed
    for task, cause in zip(
        [*done, tasks.get(misfit.task_ids[0])], [*causes.values(), "SystemExit", "integer"], strict=True
    ):
        assert (task.state, len(task.history)) == ("failed", 1)
        assert cause in task.execution_status.last_error


def test_a_handler_can_ask_for_a_retry_after_a_delay(tasks):
    with worker():
        task_id = tasks.submit(plan(job("ends", {"how": "later"}))).task_ids[0]
        until(lambda: tasks.get(task_id).state == "scheduled")
        task = tasks.get(task_id)
        assert (task.execution_status.scheduled_for - task.history[0].ended_at).total_seconds() == 500
        tasks.retry(task_id)
        until(lambda: tasks.get(task_id).result == "later")


def test_a_task_waits_for_its_time(tasks):
    task_id = tasks.submit(plan(job("step", {"i": 1}, notBefore="2100-01-01T00:00:00Z"))).task_ids[0]
    assert tasks.get(task_id).state == "scheduled"
    elapse(tasks, 100 * 366 * 86_400)
    with worker():
        until(lambda: tasks.get(task_id).completed)


def test_the_context_gives_the_task_its_dependencies_results_and_notes(tasks):
    with worker():
        first, second = finish(tasks, job("echo", {"value": [1]}), job("introspect", dependencies=[0]))
    assert second.result == {"title": "step 1", "id": second.id, "results": {first.id: [1]}}
    short, *parts = [note.text for note in second.notes]
    assert (short, "".join(parts), second.execution_status.progress) == ("half way", "0123456789" * 900, "0.5")


def test_results_flow_into_params_and_a_bad_path_fails_for_good(tasks):
    with worker():
        _, good, bad = finish(
            tasks,
            {"key": "build", **job("echo", {"value": {"files": ["a.whl", "b.whl"]}})},
            job("echo_async", {"value": [ResultOf("build", "files.0")]}),
            job("echo", {"value": ResultOf(0, "files.7")}),
        )
    assert good.result == ["a.whl"]
    assert (bad.state, len(bad.history)) == ("failed", 1)
    assert 'no "7" in a list of 2' in bad.execution_status.last_error


def test_returned_subtasks_nest_and_finish_on_a_single_slot(tasks):
    def titled(subtask):
        return {"title": "part", **subtask}

    inner = titled(job("expand", {"subtasks": [titled(job("step", {"i": i})) for i in (1, 2)]}))
    outer = job("expand", {"subtasks": [inner, titled(job("step", {"i": 3})), titled(job("expand", {"subtasks": []}))]})
    with worker("--concurrency", "1"):
        parent, total, refused = finish(
            tasks, outer, job("echo", {"value": ResultOf(0)}), job("expand", {"subtasks": [{"titel": "x"}]})
        )
    assert parent.result == total.result == [[1, 2], 3, []]
    assert [attempt.outcome for attempt in parent.history] == ["expanded"]
    assert 'Did you mean "title"?' in refused.execution_status.last_error


def test_params_that_cannot_fit_a_live_handler_are_refused_at_submission(tasks):
    with worker():
        for params, cause in (({"i": "x"}, "integer"), ({}, '"i" is a required'), ({"i": 1, "j": 2}, '"j" is not a')):
            with pytest.raises(InvalidInputError, match=cause):
                tasks.submit(plan(job("step", params)))
        assert tasks.list().tasks == []
        [step] = [handler for handler in tasks.handlers() if handler.name == "step"]
    assert (step.kind, step.description, step.live_workers) == ("function", "Record that it ran.", 1)
    assert step.parameters["properties"] == {"i": {"type": "integer"}}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1", "no functions marked with @handler"),
        ("import absent_module", "line 1: ModuleNotFoundError"),
        ("def f(:", "SyntaxError"),
        ("import os; os._exit(7)", "exited with code 7"),
        (None, "There is no file of handlers"),
    ],
)
def test_a_worker_refuses_to_start_on_broken_handlers(server, source, cause):
    if source:
        Path("mine.py").write_text(source)
    assert cause in taskloom("worker", "--handlers", "mine.py", code=2).stderr
