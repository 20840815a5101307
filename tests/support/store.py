import random

from taskloom_core.admin.invariants import Audit
from taskloom_core.admin.raw_keys import Snapshot
from taskloom_core.store.sweeper import sweep


def problems(tasks):
    return [problem.text for problem in Audit(Snapshot(tasks.engine)).problems()]


def restore(client, fixture):
    """Put the keys of a fixture in tests/formats on a server."""
    with client.pipeline() as commands:
        for command in fixture["commands"]:
            commands.execute_command(*(str(part).encode("latin-1") for part in command))
        commands.execute()


def jump(tasks, seconds):
    """Move the engine's clock at once, as a sleep or an outage would."""
    tasks.engine.redis.hincrby(tasks.engine.prefix + "meta", "skew", round(seconds * 1000))


def elapse(tasks, seconds):
    """Move the engine's clock as if something had been sweeping all along, and sweep."""
    jump(tasks, seconds)
    tasks.engine.redis.hdel(tasks.engine.prefix + "meta", "swept")
    sweep(tasks.engine)


def plan(*subtasks, **fields):
    """A plan from subtasks. A subtask needs no title, and may be just its list of dependencies."""
    subtasks = [{"dependencies": subtask} if isinstance(subtask, list) else subtask for subtask in subtasks]
    titled = [{"title": f"step {index}", **subtask} for index, subtask in enumerate(subtasks)]
    return {"mainTask": {"title": "Main"}, "subtasks": titled, **fields}


def job(handler, params=None, dependencies=(), **config):
    """A subtask for workers."""
    return {"dependencies": list(dependencies), "executionConfig": {"handler": handler, "params": params, **config}}


def finish(tasks, *subtasks):
    """Submit a plan, wait for it to stop moving, and give its subtasks."""
    group = tasks.submit(plan(*subtasks))
    tasks.wait(group.group_id, 60)
    return [tasks.get(task_id) for task_id in group.task_ids]


def random_graph(size, reach=None):
    """Each task's parents, among the `reach` tasks before it, and the plan that runs `step` for each."""
    chance = random.Random(1)
    earlier = [range(max(0, i - (reach or size)), i) for i in range(size)]
    parents = [chance.sample(before, min(len(before), chance.randint(1, 4))) for before in earlier]
    return parents, plan(*(job("step", {"i": i}, needs) for i, needs in enumerate(parents)))
