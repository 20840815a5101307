"""The facts about each task, and the states that follow from them. Nothing is counted or carried along."""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

STARTED = ("running", "verifying", "completed", "failed")
FINISHED = ("completed", "cancelled", "skipped")
RELEASING = ("done", "needless", "excused")
DEAD_ENDS = ("failed", "stopped", "bypassed")


@dataclass
class Task:
    id: str
    parent: str | None = None
    needs: frozenset = frozenset()
    group: str | None = None  # only a main task has one
    priority: str = "medium"
    handler: str | None = None
    params: dict | None = None
    tools: bool = False
    once: bool = False
    max_attempts: int | None = None
    not_before: float = 0
    method: str | None = None
    verdict: str | None = None
    may_fail: bool = False
    run_when: str | None = None
    assignee: str | None = None
    signal: str | None = None
    signal_timeout: float = 0
    rounds: int = 0  # of its check, if it has one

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
    by_rule: str | None = None
    is_being_checked: bool = False
    failed_checks: int = 0
    deadline: float | None = None  # it is waiting for its signal
    asked_by: str | None = None
    is_question: bool = False
    parked: bool = False  # by a limit, as the engine chooses

    container: bool = False
    cancelled: bool = False
    skipped: bool = False
    checked: str | None = None
    signals: tuple = ()
    closed: bool = False  # completed by hand
    reopened: bool = False
    expanded: bool = False  # its subtasks came from its handler


class Graph:
    """How the tasks stand at one moment."""

    def __init__(self, tasks, now):
        self.tasks, self.now, self.states, self._blockers, self._fates = tasks, now, {}, {}, {}
        self.asking = {task.asked_by for task in tasks.values()}
        self.children = {task_id: [] for task_id in tasks}
        for task in tasks.values():
            if task.parent:
                self.children[task.parent].append(task)
        for task in tasks.values():
            self.fate(task)

    def lineage(self, task):
        return [task, *(self.lineage(self.tasks[task.parent]) if task.parent else ())]

    def subtree(self, task):
        return [task, *(below for child in self.children[task.id] for below in self.subtree(child))]

    def dependents(self, task):
        return [other for other in self.tasks.values() if task.id in other.needs]

    def holds_back(self, need, dependent):
        return self.fate(need) == "open" if dependent.run_when else self.fate(need) not in RELEASING

    def blockers(self, task):
        if task.id not in self._blockers:
            needs = ((self.tasks[need], above) for above in self.lineage(task) for need in above.needs)
            self._blockers[task.id] = [need for need, above in needs if self.holds_back(need, above)]
        return self._blockers[task.id]

    def is_blocked(self, task):
        return bool(self.blockers(task))

    def can_never_start(self, task):
        return self.is_blocked(task) and all(self.fate(need) in DEAD_ENDS for need in self.blockers(task))

    def fate(self, task):
        """What its dependents make of it."""
        if task.id not in self._fates:
            self._fates[task.id] = self._fate(task, self.state(task), self.can_never_start(task))
        return self._fates[task.id]

    def _fate(self, task, state, can_never_start):
        if state == "completed" or (state == "skipped" and not self.is_blocked(task)):
            return "needless" if task.by_rule else "done"
        if state == "skipped":
            return "bypassed" if can_never_start else "open"
        has_ended = state in ("failed", "cancelled") or (state == "pending" and can_never_start)
        if task.container:
            left = [
                self.fate(child)
                for child in self.children[task.id]
                if self.outcome(child) not in ("completed", "skipped")
            ]
            has_ended = {*left} <= {"failed", "stopped"} and bool(left or has_ended)
        if not has_ended:
            return "open"
        return "stopped" if state != "failed" else "excused" if task.may_fail else "failed"

    def outcome(self, child):
        """Its state, as its container sees it."""
        return "completed" if self.fate(child) == "excused" else self.state(child)

    def is_held(self, task):
        """By something other than its dependencies and its time."""
        if task.container or task.work or self.is_blocked(task):
            return False
        return task.id in self.asking or (task.due <= self.now and bool(task.signal or task.parked))

    def state(self, task):
        if task.id not in self.states:
            self.states[task.id] = self._of_container(task) if task.container else self._of_leaf(task)
        return self.states[task.id]

    def _of_leaf(self, task):
        return task.work or (
            "pending"
            if self.is_blocked(task) or self.is_held(task)
            else "scheduled"
            if task.due > self.now
            else "ready"
        )

    def is_done(self, container):
        """Whether nothing is left to do in it, but perhaps for a verdict."""
        states = {self.outcome(child) for child in self.children[container.id]}
        if not states <= {*FINISHED} or container.reopened:
            return False
        all_skipped = "skipped" in states and (container.verdict or not self.is_blocked(container))
        return container.closed or bool("cancelled" not in states and ("completed" in states or all_skipped))

    def awaits_check(self, task):
        return bool(
            task.container and task.rounds and not task.checked and self.state(task) == "running" and self.is_done(task)
        )

    def _of_container(self, task):
        states = {self.outcome(child) for child in self.children[task.id]}
        if task.skipped:
            return "skipped"
        if task.cancelled:
            return "cancelled" if states <= {*FINISHED, "failed"} else "pending" if self.is_blocked(task) else "running"
        if self.is_done(task):
            if task.rounds and task.checked != "passed":
                return "failed" if task.checked else "running"
            verdicts = {"verified": "completed", "failed": "failed", None: "verifying"}
            return verdicts[task.verdict] if task.method else "completed"
        if "cancelled" in states and states <= {*FINISHED} and not task.reopened:
            return "cancelled"
        if "failed" in states and not any(map(self._can_move, self.children[task.id])):
            return "failed"
        return "running" if self._has_begun_inside(task) and not self.is_blocked(task) else "pending"

    def _can_move(self, task):
        state = self.state(task)
        if task.container and state in ("pending", "running"):
            return self.is_done(task) or any(map(self._can_move, self.children[task.id]))
        return state in ("ready", "scheduled", "running", "verifying") or self.is_held(task)

    def _has_begun_inside(self, task):
        return task.cancelled or task.attempts or any(map(self.has_begun, self.children[task.id]))

    def has_begun(self, task):
        state = self.state(task)
        if task.container and state == "pending":
            return self._has_begun_inside(task)
        return state in STARTED or ((state in ("ready", "scheduled") or self.is_held(task)) and task.attempts)

    def holds_started_work(self, task):
        return any(self.state(below) in (*STARTED, "skipped") for below in self.subtree(task))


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
