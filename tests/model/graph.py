"""The facts about each task, and the states that follow from them. Nothing is counted or carried along."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

STARTED = ("running", "verifying", "completed", "failed")
FINISHED = ("completed", "cancelled")


@dataclass
class Task:
    id: str
    parent: str | None = None
    needs: frozenset = frozenset()
    group: str | None = None  # only a main task has one
    priority: str = "medium"
    handler: str | None = None
    tools: bool = False
    once: bool = False
    max_attempts: int | None = None
    not_before: float = 0
    method: str | None = None
    verdict: str | None = None

    work: str | None = None  # how its own work stands: None until it is taken, stopped or done
    result: object = None
    progress: str | None = None
    notes: tuple = ()
    due: float = 0
    attempts: int = 0
    numbered: bool = False  # the next attempt already has its number
    failures: int = 0
    losses: int = 0
    token: str | None = None
    revoked: frozenset = frozenset()  # tokens that a cancel, a reset, a dependency or a later taker ended
    stopping: str | None = None  # a revoked token, whose worker has not yet said that it has stopped
    alone: bool = False
    session: str | None = None
    term: float = 0
    expires: float = 0
    graced: bool = False

    container: bool = False
    cancelled: bool = False
    closed: bool = False  # completed by hand
    reopened: bool = False
    expanded: bool = False  # its subtasks came from its handler


class Graph:
    """How the tasks stand at one moment."""

    def __init__(self, tasks, now):
        self.tasks, self.now, self.states, self._blocked = tasks, now, {}, {}
        self.children = {task_id: [] for task_id in tasks}
        for task in tasks.values():
            if task.parent:
                self.children[task.parent].append(task)
        for task in tasks.values():
            self.state(task)

    def lineage(self, task):
        return [task, *(self.lineage(self.tasks[task.parent]) if task.parent else ())]

    def subtree(self, task):
        return [task, *(below for child in self.children[task.id] for below in self.subtree(child))]

    def dependents(self, task):
        return [other for other in self.tasks.values() if task.id in other.needs]

    def is_blocked(self, task):
        if task.id not in self._blocked:
            needs = (self.tasks[need] for above in self.lineage(task) for need in above.needs)
            self._blocked[task.id] = any(self.state(need) != "completed" for need in needs)
        return self._blocked[task.id]

    def state(self, task):
        if task.id not in self.states:
            self.states[task.id] = self._of_container(task) if task.container else self._of_leaf(task)
        return self.states[task.id]

    def _of_leaf(self, task):
        return task.work or ("pending" if self.is_blocked(task) else "scheduled" if task.due > self.now else "ready")

    def is_done(self, container):
        """Whether nothing is left to do in it, but perhaps for a verdict."""
        states = {self.state(child) for child in self.children[container.id]}
        return states <= {*FINISHED} and ("completed" in states or container.closed) and not container.reopened

    def _of_container(self, task):
        states = {self.state(child) for child in self.children[task.id]}
        if task.cancelled:
            return "cancelled"
        if self.is_done(task):
            verdicts = {"verified": "completed", "failed": "failed", None: "verifying"}
            return verdicts[task.verdict] if task.method else "completed"
        if states == {"cancelled"} and not task.reopened:
            return "cancelled"
        if "failed" in states and not any(map(self._can_move, self.children[task.id])):
            return "failed"
        begun = task.attempts or any(map(self._has_begun, self.children[task.id]))
        return "running" if begun and not self.is_blocked(task) else "pending"

    def _can_move(self, task):
        state = self.state(task)
        if task.container and state in ("pending", "running"):
            return any(map(self._can_move, self.children[task.id]))
        return state in ("ready", "scheduled", "running", "verifying")

    def _has_begun(self, task):
        state = self.state(task)
        if task.container and state == "pending":
            return task.attempts or any(map(self._has_begun, self.children[task.id]))
        return state in STARTED or (state in ("ready", "scheduled") and task.attempts)

    def holds_started_work(self, task):
        return any(self.state(below) in STARTED for below in self.subtree(task))


def has_deadlock(tasks):
    order = TopologicalSorter()
    for task in tasks.values():
        order.add(("start", task.id), *[("finish", need) for need in task.needs])
        order.add(("finish", task.id), ("start", task.id))
        if task.parent:
            order.add(("start", task.id), ("start", task.parent))
            order.add(("finish", task.parent), ("finish", task.id))
    try:
        order.prepare()
    except CycleError:
        return True
    return False
