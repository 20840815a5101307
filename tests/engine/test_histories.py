"""Random histories of calls, which find the combinations of rules that no one thought to name."""

import random
from graphlib import TopologicalSorter

import pytest

from orchestrator import ConflictError, InvalidInputError, NotFoundError, Orchestrator, audit
from orchestrator.session import Session, interrupted
from orchestrator.snapshot import Snapshot
from support.store import elapse, job, plan

MOVES = ("pending", "ready", "running", "completed", "completed", "completed", "failed", "cancelled")


class Caller:
    """Makes calls that depend only on the seed and on the replies so far."""

    def __init__(self, tasks, seed):
        self.tasks, self.random, self.ids, self.groups = tasks, random.Random(seed), [], []
        self.tokens, self.held, self.turn, self.session = {}, [], 0, None
        self.submit()

    def call(self):
        actions = [self.move, self.move, self.move, self.edit, self.edit, self.work, self.work, self.claim, self.verify]
        actions += [self.extend, self.reset, self.retry, self.read, self.wait, self.retire, self.delete, self.add]
        action = self.random.choice(actions + [self.submit] * (len(self.ids) < 10))
        task_id = self.random.choice(self.ids or ["t1"])
        try:
            return action.__name__, task_id, action(task_id), False
        except (ConflictError, InvalidInputError, NotFoundError) as error:
            return action.__name__, task_id, type(error).__name__, True

    def chance(self, odds):
        return self.random.random() < odds

    def subtasks(self):
        made = []
        for index in range(self.random.randint(1, 4)):
            needs = [other for other in range(index) if self.chance(0.3)]
            needs += [other for other in self.ids if self.chance(0.03)]
            config = {"retryOnFailure": self.chance(0.8), "maxAttempts": self.random.choice([1, 3])}
            subtask = job("work", None, needs, **config) if self.chance(0.4) else {"dependencies": needs}
            if self.chance(0.15):
                subtask["verificationMethod"] = "look"
            if index and not needs and self.chance(0.5) and "executionConfig" not in made[-1]:
                subtask["parent"] = index - 1
            made.append(subtask)
        return plan(*made)

    def submit(self, _=None):
        group = self.tasks.submit(self.subtasks())
        self.ids += [group.main_task_id, *group.task_ids]
        self.groups.append(group.group_id)

    def add(self, task_id):
        group = self.random.choice([None, *self.groups])
        self.ids.append(self.tasks.add("todo", groupId=group, dependencies=[task_id] * self.chance(0.5)).id)

    def extend(self, task_id):
        token = None
        if self.held and self.chance(0.5):
            task_id, token, *_ = self.held.pop()
        self.ids += self.tasks.add_subtasks(task_id, self.subtasks()["subtasks"], token=token).task_ids

    def move(self, task_id):
        move = self.random.choice(MOVES)
        return move, self.tasks.set_state(task_id, move, token=self.tokens.pop(task_id, None)).task.state

    def edit(self, task_id):
        edits = [
            {"dependencies": [self.random.choice(self.ids or ["t1"])]},
            {"dependencies": [other for other in self.ids if self.chance(0.1)]},
            {"groupId": self.random.choice(self.groups)},
            {"priority": self.random.choice(["low", "high"])},
            {"tags": [self.random.choice("ab")]},
            {"verificationMethod": self.random.choice(["look", "listen"])},
            {"verificationStatus": self.random.choice(["pending", "verified", "failed"])},
            {"executionConfig": self.random.choice([{"handler": "work"}, {"notBefore": "2200-01-01T00:00:00Z"}])},
            {"completed": self.chance(0.5)},
            {"clear": [self.random.choice(["groupId", "verificationMethod", "executionConfig", "dependencies"])]},
        ]
        changes = self.random.choice(edits) | (self.random.choice(edits) if self.chance(0.3) else {})
        return changes, self.tasks.update(task_id, changes).task.state

    def claim(self, _):
        claims = self.tasks.claim(limit=2, leaseSeconds=600)
        self.tokens |= {claim.id: claim.claim_token for claim in claims}
        return [claim.id for claim in claims]

    def work(self, _):
        if not self.session or not self.session.renew(show_jobs=False).alive:
            self.session = Session(self.tasks.engine, "worker", ["work"])
            self.session.enlist({"work": "{}"}, {})
        done = []
        if self.held:
            taken = self.held.pop(0)
            endings = [
                taken.completed("1"),
                taken.completed("2"),
                taken.failed("no", None, 500),
                interrupted(taken.token),
            ]
            done.append(self.random.choice(endings))
        self.turn += 1
        # All that there is, since the order of tasks released by one call is not promised.
        taken = self.session.exchange(self.turn, done, self.random.choice([0, 100])).assignments
        self.held += sorted(taken, key=lambda assignment: assignment.task_id)
        return sorted(assignment.task_id for assignment in taken)

    def retire(self, _):
        if self.session:
            self.session.retire(self.random.choice(["", "It crashed."]))

    def verify(self, task_id):
        return self.tasks.verify(task_id, self.random.choice(["verified", "verified", "failed"])).task.state

    def reset(self, task_id):
        return self.tasks.reset(task_id, dependents=self.chance(0.5)).ids

    def retry(self, task_id):
        return self.tasks.retry(task_id).task.state

    def delete(self, task_id):
        gone = self.tasks.delete(task_id, force=self.chance(0.5)).ids
        self.ids = [other for other in self.ids if other not in gone]
        return gone

    def read(self, task_id):
        status = self.tasks.status(self.random.choice(self.groups), limit=1000)
        assert len(status.tasks) == sum(status.counts.values())
        assert status.reason or status.outcome in ("running", "completed", "cancelled")
        return status.outcome, self.tasks.status([task_id]).outcome

    def wait(self, _):
        elapse(self.tasks, 1000)


def refuse_deadlock(store):
    graph = TopologicalSorter()
    for task in store.tasks.values():
        graph.add(("start", task.id), *[("finish", need) for need in store.dependencies.get(task.id, ())])
        graph.add(("finish", task.id), ("start", task.id))
        if task.parent:
            graph.add(("start", task.id), ("start", task.parent))
            graph.add(("finish", task.parent), ("finish", task.id))
    graph.prepare()


def history(tasks, seed, length):
    caller, calls, before = Caller(tasks, seed), [], Snapshot(tasks.engine)
    for _ in range(length):
        *call, refused = caller.call()
        store = Snapshot(tasks.engine)
        assert audit.problems(store) == [], call
        assert not refused or store.tasks == before.tasks, call
        refuse_deadlock(store)
        calls.append((call, {task.id: (task.state, task.attempts) for task in store.tasks.values()}))
        before = store
    return calls


@pytest.mark.parametrize("seed", range(4))
def test_any_history_keeps_the_invariants_and_ends_the_same_however_its_work_is_cut_up(server, seed):
    with Orchestrator.connect(workspace="whole") as whole, Orchestrator.connect(workspace="cut") as cut:
        server.client.hset(cut.engine.prefix + "meta", "budget", 1)
        assert history(whole, seed, 100) == history(cut, seed, 100)
