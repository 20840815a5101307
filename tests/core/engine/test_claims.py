import threading

import pytest

from support.store import job, plan
from taskloom import ConflictError, Orchestrator, ResultOf, StaleClaimError


def test_claims_go_by_priority_and_then_order(tasks):
    low, first, high, second = tasks.submit(plan({"priority": "low"}, [], {"priority": "high"}, [])).task_ids
    assert [claim.id for claim in tasks.claim(limit=3)] == [high, first, second]
    assert [claim.id for claim in tasks.claim(limit=3)] == [low]
    assert tasks.claim() == []


def test_an_agent_is_never_given_a_task_that_names_a_handler(tasks):
    (task_id,) = tasks.submit(plan(job("work"))).task_ids
    assert tasks.claim() == []
    with pytest.raises(ConflictError, match="a worker runs it"):
        tasks.claim(todoId=task_id)


def test_a_claim_can_be_kept_to_one_group(tasks):
    other, group = tasks.submit(plan([])), tasks.submit(plan([]))
    with pytest.raises(ConflictError, match="is not in group"):
        tasks.claim(groupId=group.group_id, todoId=other.task_ids[0])
    assert [claim.id for claim in tasks.claim(groupId=group.group_id, limit=5)] == group.task_ids


def test_an_agent_gets_only_tasks_for_which_it_has_the_tools(tasks):
    needs = [{"executionConfig": {"toolsRequired": ["git", "browser"]}}] * 101
    ids = tasks.submit(plan(*needs, {"executionConfig": {"toolsRequired": ["git"]}})).task_ids
    assert tasks.claim(tools=[]) == []
    assert [claim.id for claim in tasks.claim(tools=["git"], limit=5)] == ids[-1:]
    with pytest.raises(ConflictError, match='needs the tool "browser"'):
        tasks.claim(tools=["git"], todoId=ids[0])


@pytest.mark.parametrize("holder", ["agent", "worker", "starter"])
def test_the_second_taker_is_refused(tasks, enlist, holder):
    (task_id,) = tasks.submit(plan(job("work") if holder == "worker" else [])).task_ids
    {"agent": tasks.claim, "worker": enlist().take, "starter": lambda: tasks.start(task_id)}[holder]()
    with pytest.raises(ConflictError, match="already running for"):
        tasks.start(task_id)
    with pytest.raises(ConflictError):
        tasks.claim(todoId=task_id)
    assert tasks.claim() == enlist().take() == []


@pytest.mark.parametrize("state", ["completed", "failed", "pending"])
def test_finishing_a_claimed_task_needs_its_token(tasks, state):
    task_id = tasks.add("task").id
    (claim,) = tasks.claim(agent="bob")
    with pytest.raises(ConflictError, match="claimed by bob"):
        tasks.set_state(task_id, state)
    with pytest.raises(StaleClaimError):
        tasks.set_state(task_id, state, token="another")
    assert tasks.set_state(task_id, state, token=claim.claim_token).task.state == state.replace("pending", "ready")


def test_a_claim_delivers_its_dependencies_results_and_earlier_errors(tasks):
    params = {"file": ResultOf(0, "files.1")}
    build, publish = tasks.submit(plan([], {"executionConfig": {"params": params}})).task_ids
    tasks.complete(build, {"files": ["a", "b"]})
    tasks.fail(publish, "no network")
    tasks.retry(publish)
    (claim,) = tasks.claim()
    assert claim.dependency_results == {build: {"files": ["a", "b"]}}
    assert claim.execution_config.params == {"file": "b"}
    assert claim.earlier_errors == ["no network"]


def test_an_agent_finds_its_own_claims_again_and_no_one_elses(tasks):
    tasks.submit(plan([], [], []))
    (mine,) = tasks.claim(agent="bob")
    tasks.claim(agent="eve")
    Orchestrator(tasks.engine, "grace").claim(agent="bob")
    assert [(claim.id, claim.claim_token) for claim in tasks.resume("bob").claims] == [(mine.id, mine.claim_token)]


def test_a_waiting_claim_gets_a_task_that_becomes_ready(tasks, monkeypatch):
    first, second = tasks.submit(plan([], [0])).task_ids
    tasks.start(first)
    finisher, listen = threading.Thread(target=tasks.complete, args=[first]), tasks.engine.redis.xread

    def finish_once_it_waits(*args, **options):
        if not finisher.ident:
            finisher.start()
        return listen(*args, **options)

    monkeypatch.setattr(tasks.engine.redis, "xread", finish_once_it_waits)
    assert [claim.id for claim in tasks.claim(wait=5, request_id="once")] == [second]
    finisher.join()
