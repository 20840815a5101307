"""People's tasks, questions and verdicts, and what agents can't do to them."""

import pytest

from support.store import elapse, job, plan
from taskloom import ConflictError, Orchestrator
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.store.engine import Engine

HUMAN = {"assignee": "Human"}


@pytest.fixture
def agent(tasks):
    return Orchestrator(tasks.engine, "ada", via="mcp")


def test_a_claim_gives_an_assigned_task_to_nobody_else(tasks):
    person, graces, anyones = tasks.submit(plan(HUMAN, {"assignee": "grace"}, {})).task_ids
    for name, expected in (("human", [anyones]), ("ada", []), ("grace", [graces])):
        assert [claim.id for claim in tasks.claim(agent=name, limit=9)] == expected
    with pytest.raises(ConflictError, match="is for a person"):
        tasks.claim(todo_id=person)
    assert [task.id for task in tasks.inbox().tasks] == [person]
    assert (tasks.answer(person, "Done it").task.result, tasks.inbox().count) == ("Done it", 0)


@pytest.mark.parametrize(
    ("guard", "field"),
    [(HUMAN, "assignee"), ({"verifier": "human"}, "verifier"), ({"waitFor": {"signal": "a"}}, "waitFor")],
)
def test_an_agent_cannot_get_past_a_person_or_a_signal(tasks, agent, guard, field):
    box, guarded = tasks.submit(plan({}, guard | {"parent": 0})).task_ids
    if field == "verifier":
        agent.complete(guarded)
    ways = [
        *(lambda one=one: agent.skip(one) for one in (guarded, box)),
        *(lambda one=one: agent.delete(one, force=True) for one in (guarded, box, "t1")),
        *(lambda one=one: agent.update(one, allow_failure=True) for one in (guarded, box)),
        lambda: agent.update(guarded, clear=[field]),
        lambda: agent.update(guarded, clear=["groupId"]),
        lambda: agent.fail(guarded, "no"),
        lambda: agent.verify(guarded) if field == "verifier" else agent.complete(guarded),
        lambda: (
            agent.update(guarded, clear=["verificationMethod"])
            if field == "verifier"
            else agent.add_subtasks(guarded, [{"title": "x"}])
        ),
    ]
    for way in ways:
        with pytest.raises(ConflictError, match="an agent can't"):
            way()
    assert set(tasks.skip(guarded).auto_completed) == {box, "t1"}


def test_an_agent_cannot_change_a_check_once_work_has_started(tasks, agent):
    task_id = tasks.add("task", check={"handler": "test"}).id
    agent.update(task_id, check={"handler": "lint"})
    agent.claim()
    agent.reset(task_id)
    with pytest.raises(ConflictError, match="can't change its check"):
        agent.update(task_id, clear=["check"])


def test_a_verdict_records_who_gave_it_and_a_rejection_can_send_the_work_back(tasks, agent):
    task_id = tasks.add("task", verification_method="Read it").id
    tasks.complete(task_id, "draft")
    rejected = tasks.verify(task_id, "failed", "Too long", retry=True).task
    assert (rejected.state, rejected.result, rejected.history[-1].via) == ("ready", None, "library")
    [claim] = agent.claim()
    assert (claim.execution_status.attempts, [one.text for one in claim.feedback]) == (1, ["Too long"])
    agent.complete(task_id, token=claim.claim_token)
    verdict = agent.verify(task_id).task.verdict
    assert (verdict.by, verdict.via) == ("ada", "mcp")


def test_a_question_pauses_its_askers_lease_and_the_answer_is_its_feedback(tasks, agent, states):
    [work] = tasks.submit(plan({})).task_ids
    [claim] = agent.claim(lease_seconds=60)
    question = agent.ask("Which database?", ["Postgres", "SQLite"], task_id=work, token=claim.claim_token)
    elapse(tasks, 3_600)
    assert (states(work), tasks.status("g1").outcome, tasks.inbox().tasks) == (["running"], "waiting", [question])
    with pytest.raises(ConflictError, match="question that it asked is open"):
        agent.complete(work, token=claim.claim_token)
    tasks.answer(question.id, "SQLite")
    [feedback] = agent.complete(work, token=claim.claim_token).task.feedback
    assert (feedback.question, feedback.text, feedback.by) == ("Which database?", "SQLite", "ada")
    assert tasks.wait([question.id], until="done").results == {question.id: "SQLite"}


def test_a_command_that_exits_with_its_question_open_runs_again_at_no_cost(tasks, agent, worker, states):
    [work] = tasks.submit(plan(job("work", retryOnFailure=False))).task_ids
    [taken] = worker.take()
    question = agent.ask("May I?", task_id=work)
    worker.report(taken.completed("1"))
    assert (states(work), worker.take()) == (["pending"], [])
    agent.cancel(question.id)
    [again] = worker.take()
    assert (again.attempt, tasks.get(work).feedback[0].text) == (1, "There is no answer: the question was cancelled.")


def test_a_question_that_holds_a_task_cannot_be_failed(tasks):
    question = tasks.ask("Which?", task_id=tasks.add("work").id)
    with pytest.raises(ConflictError, match="Answer, skip or cancel it"):
        tasks.fail(question.id, "no")


def test_an_import_gives_back_a_claim_that_a_question_paused_and_keeps_work_started_by_hand(tasks):
    by_hand, claimed = tasks.add("by hand").id, tasks.add("claimed").id
    tasks.start(by_hand)
    [claim] = tasks.claim()
    tasks.ask("Which?", task_id=by_hand)
    tasks.ask("Which?", task_id=claimed, token=claim.claim_token)
    copy = Orchestrator(Engine(tasks.engine.server, "copy"), "ada")
    importing.run(copy.engine, export_file.read([*export_file.export(tasks.engine)]))
    assert [copy.get(one).state for one in (by_hand, claimed)] == ["running", "pending"]
