from pathlib import Path

import pytest
from rq.suspension import resume, suspend

from support.clients import over_stdio
from support.programs import HANDLERS, TASKLOOM, running, taskloom, write_plan
from support.store import job, plan
from support.waiting import until

WAY_OUT = "rq resume"


@pytest.mark.anyio
async def test_a_status_says_when_rq_suspend_holds_its_tasks_back(tasks):
    held, for_agents = tasks.submit(plan(job("step"), [0])), tasks.submit(plan([]))
    later = tasks.submit(plan(job("step", notBefore="2999-01-01T00:00:00Z")))
    suspend(tasks.engine.redis)
    for target in (held.group_id, held.task_ids[1:], [held.main_task_id], later.group_id):
        assert WAY_OUT in tasks.status(target).reason
    assert WAY_OUT not in tasks.status(for_agents.group_id).reason
    assert [WAY_OUT in (group.reason or "") for group in tasks.overview().groups] == [True, False, True]
    assert WAY_OUT in taskloom("status").stdout
    async with over_stdio() as agent:
        assert WAY_OUT in (await agent.waitForTasks(todoIds=held.task_ids, timeoutSeconds=0))["reason"]
    resume(tasks.engine.redis)
    assert WAY_OUT not in tasks.status(held.group_id).reason


def test_run_says_once_that_workers_are_suspended_and_goes_on_when_they_resume(tasks):
    suspend(tasks.engine.redis)
    with running(TASKLOOM, "run", write_plan(plan(job("step", {"i": 1}))), "--handlers", HANDLERS) as process:
        until(lambda: WAY_OUT in Path("program.log").read_text())
        resume(tasks.engine.redis)
        assert process.wait(30) == 0
    assert Path("program.log").read_text().count(WAY_OUT) == 1
