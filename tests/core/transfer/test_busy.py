"""Exports that are made while the workspace changes."""

import json
import random
from contextlib import suppress

import pytest

from support.store import job, plan, problems
from taskloom import ConflictError, InvalidInputError, NotFoundError, Orchestrator
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.store.engine import Engine


def other(tasks, workspace):
    return Orchestrator(Engine(tasks.engine.server, workspace), "ada")


def between_calls(tasks, change):
    """An engine that reads a few tasks a call, and lets `change` come before each call for them."""
    engine = other(tasks, "default").engine
    engine.redis.hset(engine.prefix + "meta", "budget", 30)
    read = engine.read

    def interleaved(name, args):
        if name == "export":
            change()
        return read(name, args)

    engine.read = interleaved
    return engine


def submit(tasks, chance):
    """Handlers' tasks, whose dependencies point both up and down the ids."""
    order = chance.sample(range(10), 10)
    needs = [[n for n in order[: order.index(i)] if chance.random() < 0.2] for i in range(10)]
    return tasks.submit(plan(*(job("echo", None, some) for some in needs)))


def work(tasks, chance, meddle):
    """One change: a task completes or returns subtasks, or with `meddle` is reset, deleted or cancelled."""
    rows = tasks.list(limit=1_000).tasks
    ready = [row.id for row in rows if row.state == "ready"]
    if meddle and rows and chance.random() < 0.25:
        task_id = chance.choice(rows).id
        with suppress(ConflictError, InvalidInputError, NotFoundError):
            meddle(task_id)
    elif ready and chance.random() < 0.3:
        tasks.add_subtasks(chance.choice(ready), [{"title": "part", **job("echo")}] * 2)
    elif ready:
        tasks.complete(chance.choice(ready), result=1)


@pytest.mark.parametrize("seed", range(4))
def test_an_export_is_of_one_moment_whatever_changes_meanwhile(tasks, seed):
    chance, warnings = random.Random(seed), []
    for _ in range(3):
        submit(tasks, chance)
    ways = [tasks.cancel, tasks.delete, lambda one: tasks.delete(one, force=True), tasks.reset]
    engine = between_calls(tasks, lambda: [work(tasks, chance, chance.choice(ways)) for _ in range(3)])
    assert (list(export_file.export(engine, warnings.append)), warnings) == (list(export_file.export(tasks.engine)), [])


def test_an_export_starts_again_if_more_has_changed_than_the_events_tell(tasks):
    ids, calls = tasks.submit(plan(*[[]] * 12)).task_ids, iter(range(1_000))

    def change():
        if next(calls) == 1:
            tasks.complete(ids[-1])
            tasks.engine.announce("other")
            tasks.engine.redis.xtrim(tasks.engine.prefix + "events", 1, approximate=False)

    assert list(export_file.export(between_calls(tasks, change))) == list(export_file.export(tasks.engine))


def test_an_export_has_the_dependencies_that_a_task_inherited_after_it_was_read(tasks):
    ids, calls = tasks.submit(plan([], [0], *[[]] * 12, [1])).task_ids, iter(range(1_000))
    export = list(
        export_file.export(between_calls(tasks, lambda: next(calls) == 1 and tasks.delete(ids[1], force=True)))
    )
    assert json.loads(export[1])["task"]["dependencies"] == [ids[0]]


def torn(tasks, change):
    """As the release exported: from the highest id down, each task as it was when its turn came."""
    header = json.loads(next(export_file.export(tasks.engine)))["taskloom"] | {"format": 1}
    found = [{"taskloom": header}]
    for number in range(header["lastTask"], 0, -1):
        change()
        with suppress(NotFoundError):
            task = tasks.get(number).dump()
            found.append({"task": {k: v for k, v in task.items() if k not in ("completed", "blockedBy", "rootCauses")}})
    return [*map(json.dumps, found), json.dumps({"end": {"lines": len(found)}})]


@pytest.mark.parametrize("seed", range(8))
def test_a_torn_export_of_the_release_keeps_its_dependencies_and_runs_to_the_end(tasks, seed):
    chance, copy = random.Random(seed), other(tasks, "copy")
    group = submit(tasks, chance)
    meddle = (lambda one: tasks.reset(one, dependents=True)) if seed % 2 else None
    for _ in range(seed):
        work(tasks, chance, None)
    export = torn(tasks, lambda: [work(tasks, chance, meddle) for _ in range(3)])
    report = importing.run(copy.engine, export_file.read(export))
    assert (report.left_out, problems(copy)) == ([], [])
    while ready := copy.list(state="ready").tasks:
        copy.complete(ready[0].id, result=1)
    assert copy.status(group.group_id).outcome == "completed"
    for task in map(copy.get, group.task_ids):
        assert task.dependencies == tasks.get(task.id).dependencies
        assert task.result is not None
