"""Skipping, allowed failures, and tasks that run because others have ended."""

import pytest

from support.store import job, plan
from taskloom import ConflictError, CycleError, InvalidInputError, ResultOf

MAY_FAIL = {"allowFailure": True}


def when(rule, *needs):
    return {"runWhen": rule, "dependencies": list(needs)}


def test_a_skipped_task_keeps_its_place_and_gives_null(tasks, states):
    reader = {"executionConfig": {"params": {"value": ResultOf(1, "a.b")}}}
    first, middle, last = tasks.submit(plan([], [0], reader)).task_ids
    tasks.skip(middle, "Not needed")
    assert states(middle, last) == ["skipped", "pending"]
    tasks.complete(first, 1)
    [claim] = tasks.claim()
    assert (claim.id, claim.execution_config.params) == (last, {"value": None})
    tasks.complete(last, 3, token=claim.claim_token)
    assert (tasks.get("t1").result, tasks.get(middle).notes[0].text) == ([1, None, 3], "Not needed")


def test_skipping_a_container_skips_what_is_unfinished_in_it(tasks, states):
    box, done, broken, after = tasks.submit(plan({}, {"parent": 0}, {"parent": 0}, [0])).task_ids
    tasks.complete(done)
    tasks.fail(broken, "no")
    assert tasks.skip(box).skipped == [box, broken]
    assert states(box, done, broken, after) == ["skipped", "completed", "skipped", "ready"]
    with pytest.raises(ConflictError, match="is completed"):
        tasks.skip(done)


def test_only_the_last_failure_of_a_task_that_may_fail_releases_what_follows(tasks, worker, states):
    flaky, after = tasks.submit(plan(job("work", maxAttempts=2) | MAY_FAIL, [0])).task_ids
    worker.report(worker.take()[0].failed("first", None, 60))
    assert states(flaky, after) == ["scheduled", "pending"]
    tasks.retry(flaky)
    worker.report(worker.take()[0].failed("second", None, 60))
    tasks.complete(after, "done")
    assert states("t1", flaky) == ["completed", "failed"]
    assert (tasks.get("t1").result, tasks.errors(["t1"])) == ([None, "done"], {flaky: "second"})


def test_a_cleanup_runs_once_nothing_before_it_can_move_and_does_not_save_the_group(tasks, states):
    broken, slow, blocked, cleanup = tasks.submit(plan([], [], [0, 1], when("finished", 2))).task_ids
    tasks.fail(broken, "no")
    assert states(cleanup) == ["pending"]
    tasks.complete(slow)
    assert states("t1", blocked, cleanup) == ["running", "pending", "ready"]
    tasks.complete(cleanup)
    assert tasks.status("g1").outcome == "failed"


def test_a_rollback_runs_only_if_its_own_dependency_failed(tasks, states):
    def submit():
        return tasks.submit(plan([], [0], when("failed", 1), [2], [1, 2])).task_ids

    build, publish, rollback, notice, report = submit()
    tasks.complete(build)
    tasks.complete(publish)
    assert states(rollback, notice, report) == ["skipped", "skipped", "ready"]
    build, publish, rollback, *_ = submit()
    tasks.fail(build, "no")
    assert states(rollback) == ["skipped"]
    assert tasks.retry(build).redone[0] == rollback
    tasks.complete(build)
    tasks.fail(publish, "no")
    assert states(rollback) == ["ready"]


def test_a_retry_resets_a_cleanup_unless_that_runs_or_has_been_built_on(tasks, states):
    broken, cleanup, after = tasks.submit(plan([], when("finished", 0), [1])).task_ids
    tasks.fail(broken, "no")
    tasks.start(cleanup)
    with pytest.raises(ConflictError, match="Wait for that, or cancel it"):
        tasks.retry(broken)
    tasks.complete(cleanup)
    assert tasks.retry(broken).redone == [cleanup]
    for finish in (lambda: tasks.fail(broken, "again"), lambda: tasks.complete(cleanup), lambda: tasks.start(after)):
        finish()
    with pytest.raises(ConflictError, match="resetDependents"):
        tasks.retry(broken)
    tasks.reset(broken, dependents=True)
    assert states(broken, cleanup, after) == ["ready", "pending", "pending"]


def test_a_cancel_spares_the_cleanup_of_what_has_started_and_a_second_stops_that(tasks, states):
    work, cleanup = tasks.submit(plan([], when("finished", 0))).task_ids
    tasks.start(work)
    tasks.cancel("t1")
    assert states("t1", work, cleanup) == ["running", "cancelled", "ready"]
    tasks.cancel("t1")
    unstarted = tasks.submit(plan([], when("finished", 0)))
    tasks.cancel(unstarted.main_task_id)
    assert set(states("t1", cleanup, *unstarted.task_ids)) == {"cancelled"}


def test_a_cleanup_in_a_container_that_can_never_start_does_not_run(tasks, states):
    broken, _, _, inner, outer = tasks.submit(
        plan([], [0], {"parent": 1}, {"parent": 1} | when("finished", 2), when("finished", 1))
    ).task_ids
    tasks.fail(broken, "no")
    assert states(inner, outer) == ["pending", "ready"]


def test_a_cleanup_can_be_added_after_an_earlier_failure(tasks):
    broken, blocked = tasks.submit(plan([], [0])).task_ids
    tasks.fail(broken, "no")
    assert tasks.add("cleanup", run_when="finished", dependencies=[blocked]).state == "ready"


def test_new_subtasks_can_go_before_a_failed_task_which_is_then_tried_again(tasks, states):
    first, broken = tasks.submit(plan({"key": "first"}, {"key": "test", "dependencies": [0]})).task_ids
    with pytest.raises(CycleError):
        tasks.add_subtasks("t1", [{"title": "loop", "dependencies": ["test"]}], before=[first])
    tasks.complete(first)
    tasks.fail(broken, "no")
    with pytest.raises(ConflictError, match="has started"):
        tasks.add_subtasks("t1", [{"title": "late"}], before=[first])
    [fix] = tasks.add_subtasks("t1", [{"title": "fix"}], before=["g1/test"]).task_ids
    assert states(broken, fix) == ["pending", "ready"]
    assert [row.id for row in tasks.complete(fix).unblocked] == [broken]


@pytest.mark.parametrize(
    ("subtask", "cause"),
    [
        ({"runWhen": "failed"}, "needs a dependency"),
        (job("work") | {"assignee": "human"}, "can't also have an assignee"),
        (job("work") | {"waitFor": {"signal": "a"}}, "can't also have waitFor"),
        ({"waitFor": {"signal": "a"}, "check": {"handler": "test"}}, "no assignee or check"),
        ({"check": {"handler": "test", "params": {"a": ResultOf(0)}}}, "can't refer to a result"),
    ],
)
def test_options_that_cannot_go_together_are_refused_and_nothing_is_stored(tasks, subtask, cause):
    with pytest.raises(InvalidInputError, match=cause):
        tasks.submit(plan({}, subtask))
    assert tasks.list().tasks == []


def test_a_path_through_an_allowed_failure_in_a_container_gives_null(tasks, enlist):
    worker = enlist()
    parts = [{"title": "part", "parent": 0, "allowFailure": True}] * 2
    reader = job("work", {"found": [ResultOf(0, "0.z"), ResultOf(0, "1.z")]})
    _, good, bad, _ = tasks.submit(plan({"title": "box"}, *parts, reader)).task_ids
    tasks.complete(good, {"z": 1})
    tasks.fail(bad, "no")
    [taken] = worker.take(1)
    assert tasks.fill_params(taken.task_id, taken.params, taken.sources) == {"found": [1, None]}


def test_a_retried_task_starts_afresh_in_a_cleanup_container_that_was_taken_back(tasks):
    work, _, part, _ = tasks.submit(plan({}, when("finished", 0), {"parent": 1}, {"parent": 1})).task_ids
    tasks.fail(work, "no")
    tasks.start(part)
    tasks.cancel(part)
    tasks.retry(work)
    assert (tasks.retry(part).task.state, tasks.get(part).execution_status.attempts) == ("pending", 0)
