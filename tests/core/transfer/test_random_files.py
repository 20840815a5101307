"""Random untidy files, imported into a workspace in which work goes on."""

import random
from contextlib import suppress
from graphlib import TopologicalSorter

import pytest

from support.store import problems
from taskloom import TaskloomError

STATUSES = ["pending"] * 5 + ["done", "done", "in-progress", "cancelled"]


class File:
    def __init__(self, chance):
        self.chance, self.top, self.tasks = chance, [], {}

    def grow(self, count):
        chance, added = self.chance, []
        for _ in range(count):
            parent = chance.choice([None, chance.choice([None, *self.tasks]), chance.choice([None, *self.tasks])])
            siblings = self.tasks[parent]["subtasks"] if parent else self.top
            # Numbers are unique in the whole file, so that a dependency never means a sibling by chance.
            number = len(self.tasks) + 1
            key = f"{parent}.{number}" if parent else str(number)
            self.tasks[key] = {"id": number, "title": key, "status": chance.choice(STATUSES), "subtasks": []}
            siblings.append(self.tasks[key])
            added.append(key)
        for key in added:
            self.tasks[key]["dependencies"] = chance.sample([*self.tasks, "99"], chance.choice([0, 0, 1, 1, 2]))
        return {"master": {"metadata": {"created": f"2026-01-{len(self.tasks):02}"}, "tasks": self.top}}


def upwards(key):
    while key:
        yield key
        key = key.rpartition(".")[0]


def assert_nothing_waits_for_itself(found):
    order = TopologicalSorter()
    for task in found.values():
        order.add(("finish", task.id), ("start", task.id))
        order.add(("start", task.id), *(("finish", other) for other in task.dependencies or ()))
        if task.parent_id:
            order.add(("start", task.id), ("start", task.parent_id))
            order.add(("finish", task.parent_id), ("finish", task.id))
    order.prepare()


def assert_open_work_keeps_its_dependencies(file, found, report):
    cycles = {
        (edge.task.split('"')[1], edge.dependency.split('"')[1]) for edge in report.left_out if "cycle" in edge.reason
    }
    for key, task in found.items():
        if task.state in ("ready", "pending") and task.subtask_count is None:
            line = list(upwards(key))
            kept = {other for above in line for other in found[above].dependencies or ()}
            for other in {other for above in line for other in file.tasks[above]["dependencies"]} - {"99"}:
                is_excused = found[other].completed or any((above, other) in cycles for above in line)
                assert found[other].id in kept or is_excused, (key, other)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_file_imports_once_and_whole_however_it_grows(tasks, bring, titled, seed):
    chance = random.Random(seed)
    file = File(chance)
    for turn in range(3):
        before = titled()
        content = file.grow(8)
        report, found = bring(content), titled()
        assert problems(tasks) == []
        assert (found.keys(), report.tasks) == ({"master", *file.tasks}, len(found) - len(before))
        assert_nothing_waits_for_itself(found)
        if turn == 0:
            assert_open_work_keeps_its_dependencies(file, found, report)
        said = "\n".join(report.remarks)
        for key in found.keys() - before.keys() - {"master"}:
            parent = found[key.rpartition(".")[0] or "master"]
            assert found[key].parent_id == parent.id or f'"{key}" is under' in said or f'"{key}" is at the top' in said
            assert found[key].completed or file.tasks[key]["status"] != "done"
        for key, task in before.items():
            if task.state in ("completed", "cancelled") or task.execution_status.claimed_by:
                assert found[key].state == task.state or f'"{key}" was {task.state}, and is open again' in said
            else:
                assert found[key].state not in ("completed", "cancelled")
        assert (bring(content).tasks, titled()) == (0, found)
        for task in chance.sample(list(found.values()), 6):
            with suppress(TaskloomError):
                move = chance.choice(["completed", "completed", "completed", "cancelled", "failed", "claim", "delete"])
                if move == "claim":
                    tasks.claim(todoId=task.id)
                elif move == "delete" and task.title.count(".") > 0:
                    tasks.delete(task.id, force=True)
                elif move != "delete":
                    tasks.set_state(task.id, move)
