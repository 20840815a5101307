"""A tool reads from Redis little more than it shows, and what it leaves out can be read in parts."""

import json

import pytest

from support.store import plan
from taskloom import ResultOf
from taskloom.web import board_reads
from taskloom_core.serving.served_workspace import ServedWorkspace
from taskloom_core.serving.tokens import Identity
from taskloom_core.store.connection import Server
from taskloom_mcp.threads import Threads
from taskloom_mcp.tools import replies
from taskloom_mcp.tools.toolset import Call
from taskloom_mcp.toolsets.memory import memory
from taskloom_mcp.toolsets.tasks import one_group, one_task
from taskloom_mcp.toolsets.tasks import tasks as toolset
from taskloom_mcp.workspaces import Workspace

pytestmark = pytest.mark.anyio

LONG = "x" * 100_000
A_FEW_REPLIES = 4 * replies.MOST_BYTES


class Meter(Server):
    """Calls tools in this process, and counts what the last one read."""

    def __init__(self, tasks):
        super().__init__(tasks.engine.redis, tasks.engine.server.url)
        workspace = Workspace(ServedWorkspace(self, "default"), None, None, Threads())
        self.call = Call(Identity(user="ada", workspace="default", role="write"), workspace)
        self.bytes = self.calls = 0

    def execute(self, command):
        reply = super().execute(command)
        self.bytes, self.calls = self.bytes + len(reply), self.calls + 1
        return reply

    async def use(self, tool, most=A_FEW_REPLIES, **arguments):
        self.bytes = self.calls = 0
        reply = replies.fit(await (toolset.tools | memory.tools)[tool].run(self.call, arguments))[0]
        assert self.bytes <= most
        return reply

    async def in_parts(self, task_id):
        text, part = "", {"nextOffset": 0}
        while "nextOffset" in part:
            part = await self.use("getTodo", id=task_id, field="result", offset=part["nextOffset"])
            text += part["text"]
        assert part["length"] == len(text.encode())
        return json.loads(text)


def finished(tasks, results, **fields):
    group = tasks.submit(plan(*[fields] * len(results)))
    for task_id, result in zip(group.task_ids, results, strict=True):
        tasks.complete(task_id, result)
    return group


async def test_a_containers_result_is_read_only_as_far_as_it_is_shown(tasks):
    group, meter = finished(tasks, [1, {"a": 2}, *[LONG] * 40]), Meter(tasks)
    shown = [
        (await meter.use("getTodo", id="t1"))["task"],
        (await meter.use("getTaskGroupStatus", groupId=group.group_id))["mainTask"],
        (await meter.use("waitForTasks", groupId=group.group_id))["mainTask"],
        one_task(meter.call, "t1")["task"],
        one_group(meter.call, group.group_id)["mainTask"],
    ]
    assert meter.bytes <= A_FEW_REPLIES
    marker = "[cut from over 36,000 bytes; read it with getTodo id=t1 field=result]"
    assert [task["result"] for task in shown] == [[1, {"a": 2}, marker]] * 5
    assert (await meter.use("getTodo", 2_000, id="t1", field="title"))["text"] == "Main"
    last = await meter.use("getTodo", id="t1", field="result", offset=4_000_000)
    assert last["text"] == json.dumps(tasks.get("t1").result, separators=(",", ":"))[4_000_000:]
    meter.bytes = 0
    assert board_reads.task(meter.call, {"id": "t1"})["result"].endswith("`taskloom show` has the rest.")
    assert meter.bytes < 210_000


@pytest.mark.parametrize("budget", [1, 1500])
async def test_the_parts_of_a_nested_result_join_into_the_whole(tasks, budget):
    subtasks = [{}, {"parent": 0}, {"parent": 1}, {"parent": 1}, {"parent": 0}, {}, {}, {}]
    ids, meter = tasks.submit(plan(*subtasks)).task_ids, Meter(tasks)
    tasks.skip(ids[5])
    for index, result in {2: 'é\U0001f9f5"\x01' * 9_000, 3: [10**30, {}], 4: None, 6: "\U0001f9f5" * 20_000}.items():
        tasks.complete(ids[index], result)
    tasks.complete(ids[7], [])
    tasks.engine.redis.hset(tasks.engine.prefix + "meta", "budget", budget)
    assert await meter.in_parts("t1") == tasks.get("t1").result
    tasks.delete(ids[2], force=True)
    assert await meter.in_parts("t1") == tasks.get("t1").result
    assert (await meter.use("getTodo", id=ids[0]))["task"]["result"] == [[[10**30, {}]], None]


async def test_a_later_part_does_not_walk_the_subtasks_before_it(tasks):
    finished(tasks, range(600))
    tasks.engine.redis.hset(tasks.engine.prefix + "meta", "budget", 10)
    meter = Meter(tasks)
    length = (await meter.use("getTodo", id="t1", field="result"))["length"]
    assert meter.calls > 50
    assert (await meter.use("getTodo", id="t1", field="result", offset=length - 8))["text"] == "598,599]"
    assert meter.calls <= 5


async def test_a_claim_reads_its_inputs_only_as_far_as_they_are_shown(tasks):
    group, meter = finished(tasks, [{"name": "first", "body": LONG}, *[LONG] * 300]), Meter(tasks)
    tasks.add("many", dependencies=group.task_ids)
    [claim] = (await meter.use("claimTasks"))["tasks"]
    assert "getTodo" in json.dumps(claim["dependencyResults"])

    params = {"all": ResultOf("t1"), "name": ResultOf("t1", "0.name")}
    task = tasks.add("refers", dependencies=["t1", "t3"], executionConfig={"params": params})
    [claim] = (await meter.use("claimTasks", A_FEW_REPLIES + len(LONG)))["tasks"]
    filled = claim["executionConfig"]["params"]
    assert (filled["name"], "getTodo id=t1 field=result" in filled["all"][-1]) == ("first", True)
    assert claim["dependencyResults"]["t3"].endswith(
        "[cut from 100,002 bytes; read it with getTodo id=t3 field=result]"
    )
    assert len((await meter.use("resumeWork", A_FEW_REPLIES + len(LONG)))["claims"]) == 2

    tasks.set_state(task.id, "pending", token=claim["claimToken"])
    [whole] = tasks.claim()
    assert whole.execution_config.params["all"] == whole.dependency_results["t1"] == tasks.get("t1").result


async def test_inputs_that_fit_come_whole_and_a_wrong_path_is_named(tasks):
    results = [*range(50), "y" * 12_000]
    group, meter = finished(tasks, results), Meter(tasks)
    tasks.add("fits", dependencies=group.task_ids, executionConfig={"params": {"a": ResultOf("t1", "51")}})
    [claim] = (await meter.use("claimTasks"))["tasks"]
    assert [claim["dependencyResults"][task_id] for task_id in group.task_ids] == results
    assert 'there is no "51" in a list of 51' in claim["earlierErrors"][0]


async def test_long_claims_are_not_all_read_but_each_has_its_token(tasks):
    tasks.submit(plan(*[{"description": LONG}] * 60))
    meter = Meter(tasks)
    claims = (await meter.use("claimTasks", 2_000_000, limit=60))["tasks"]
    resumed = (await meter.use("resumeWork", 2_000_000))["claims"]
    assert len({claim["claimToken"] for claim in claims}) == 60
    assert [claim["claimToken"] for claim in resumed] == [claim["claimToken"] for claim in claims]
    assert claims[-1]["cut"] == "read it with getTodo"


async def test_lists_of_memories_read_only_their_previews(tasks):
    ids, meter = [tasks.memories.add("\u00e9" * 50_000).id for _ in range(20)], Meter(tasks)
    listed = (await meter.use("memory_tool", operation="list"))["memories"]
    assert listed[-1]["content"] == "\u00e9" * 149 + "... [cut; read on with operation=read id=m1 cursor=149]"
    await meter.use("overview")
    task = tasks.add("linked", memories=ids)
    assert (await meter.use("task_tool", operation="read", id=task.id))["task"]["linked_memories"] == ids
