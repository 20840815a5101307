"""Work counts as done only once its check has passed."""

import pytest

from support.store import job, plan
from taskloom import BlockedError, ConflictError

CHECK = {"check": {"handler": "test", "params": {"path": "tests"}, "rounds": 2}}


@pytest.fixture
def judge(enlist):
    checker = enlist("test")

    def run(problem=None):
        [taken] = checker.take()
        assert taken.params == {"path": "tests"}
        checker.report(taken.failed(problem, None, True) if problem else taken.completed("null"))

    return run


def test_work_is_sent_back_with_the_checks_output_until_it_passes(tasks, judge, states, endings):
    work, after = tasks.submit(plan(CHECK, [0])).task_ids
    tasks.complete(work, "first", token=tasks.claim()[0].claim_token)
    assert (states(work, after), tasks.claim()) == (["running", "pending"], [])
    with pytest.raises(BlockedError, match="being checked"):
        tasks.complete(work)
    judge("2 tests failed")
    [claim] = tasks.claim()
    assert (claim.execution_status.attempts, claim.result, claim.feedback[0].text) == (1, None, "2 tests failed")
    tasks.complete(work, "second", token=claim.claim_token)
    judge()
    assert (states(work, after), tasks.get(work).result) == (["completed", "ready"], "second")
    assert endings(work) == [(1, "completed"), (1, "rejected"), (1, "completed"), (1, "checked")]
    assert len(tasks.list().tasks) == 3


def test_a_handlers_work_has_a_new_key_each_round_and_fails_after_the_last(tasks, worker, judge, states):
    [work] = tasks.submit(plan(job("work") | CHECK)).task_ids
    taken = []
    for _ in range(2):
        taken += worker.take()
        worker.report(taken[-1].completed("1"))
        judge("no")
    assert (states(work), taken[0].epoch != taken[1].epoch, taken[1].has_feedback) == (["failed"], True, True)


def test_a_verdict_comes_after_the_check_and_a_check_with_no_worker_says_so(tasks, enlist, states):
    [work] = tasks.submit(plan(CHECK | {"verificationMethod": "Read it"})).task_ids
    tasks.complete(work)
    assert tasks.status("g1").missing_handlers == ["test"]
    checker = enlist("test")
    checker.report(checker.take()[0].completed("true"))
    assert states(work) == ["verifying"]


def test_a_check_that_returns_false_or_skips_itself_has_not_passed(tasks, enlist, states):
    [work], checker = tasks.submit(plan(CHECK)).task_ids, enlist("test")
    tasks.complete(work)
    checker.report(checker.take()[0].completed("false"))
    tasks.complete(work)
    checker.report(checker.take()[0].skipped(""))
    assert states(work) == ["failed"]


def test_splitting_a_task_does_not_get_round_its_check(tasks, judge, states):
    [work] = tasks.submit(plan(CHECK)).task_ids
    tasks.complete(tasks.add_subtasks(work, [{"title": "part"}]).task_ids[0])
    judge("no")
    assert (states(work), tasks.status("g1").root_causes[0].error) == (["failed"], "no")
    tasks.retry(work)
    judge()
    assert states("t1") == ["completed"]


def test_a_check_cannot_be_acted_on_and_goes_when_its_task_is_cancelled(tasks, enlist):
    [work], checker = tasks.submit(plan(CHECK)).task_ids, enlist("test")
    tasks.complete(work)
    [taken] = checker.take()
    for act in (
        tasks.complete,
        tasks.skip,
        tasks.delete,
        tasks.reset,
        lambda other: tasks.add("x", dependencies=[other]),
    ):
        with pytest.raises(ConflictError, match=f"is the check of {work}"):
            act(taken.task_id)
    tasks.cancel(work)
    checker.report(taken.completed("true"))
    assert [row.state for row in tasks.list().tasks] == ["cancelled", "cancelled"]
