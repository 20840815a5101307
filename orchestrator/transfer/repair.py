"""Makes an imported graph one that the engine can hold, by leaving out as little as it must."""

from collections import defaultdict
from collections.abc import Callable

from orchestrator.errors import InvalidInputError
from orchestrator.transfer.records import LeftOut, TaskRecord

Node = tuple[str, bool]  # a task's id, and whether this is its finish or its start

_STARTED = ("running", "verifying", "completed", "failed")


class Repair:
    """`tasks` are changed in place. `stored` gives the states of tasks that are already in the workspace."""

    def __init__(self, tasks: list[TaskRecord], stored: dict[str, str], remark: Callable[[str], None]) -> None:
        self._tasks, self._stored, self._remark = {task.id: task for task in tasks}, stored, remark
        self.left_out: list[LeftOut] = []
        self.children: dict[str | None, list[TaskRecord]] = defaultdict(list)
        for task in tasks:
            if task.parent_id and task.parent_id not in self._tasks:
                why = "was imported earlier" if task.parent_id in stored else "is not in the file"
                remark(f"{task.label} is at the top level, since its parent {task.parent_id} {why}.")
                task.parent_id = task.group_id = None
            self.children[task.parent_id].append(task)
        self.parents_first = list(self.children[None])
        for task in self.parents_first:
            self.parents_first += self.children.get(task.id, ())
        if len(self.parents_first) < len(tasks):
            raise InvalidInputError("Some tasks in the file are their own ancestors.")
        self._drop_impossible(self._settle_containers())
        self._break_cycles()

    def is_done(self, task_id: str) -> bool:
        return (self._tasks[task_id].state if task_id in self._tasks else self._stored[task_id]) == "completed"

    def _drop(self, task: TaskRecord, dependency: str, reason: str) -> None:
        task.dependencies.remove(dependency)
        other = self._tasks.get(dependency)
        self.left_out.append(LeftOut(task=task.label, dependency=other.label if other else dependency, reason=reason))

    def _settle_containers(self) -> set[str]:
        """Give containers the states that their children make. Returns the tasks in which work has started."""
        started = set()
        for task in reversed(self.parents_first):
            children, status = self.children.get(task.id, ()), task.execution_status
            if status.state == "completed" and any(child.state not in ("completed", "cancelled") for child in children):
                self._remark(f"{task.label} was marked as done, and stays open because it has open subtasks.")
                status.state = "pending"
            if status.state in _STARTED or any(child.id in started for child in children):
                started.add(task.id)
        return started

    def _drop_impossible(self, started: set[str]) -> None:
        handed_down: dict[str | None, list[str]] = {}
        for task in self.parents_first:
            own = task.dependencies = list(dict.fromkeys(task.dependencies))
            for dependency in [other for other in own if other not in self._tasks and other not in self._stored]:
                self._drop(task, dependency, "there is no such task in the file")
            inherited = [other for other in handed_down.get(task.parent_id, ()) if other not in own]
            if task.id not in started:
                task.dependencies += inherited
                continue
            unfinished = [other for other in own if not self.is_done(other)]
            is_open = task.state not in _STARTED and task.id in self.children
            for dependency in unfinished:
                kept = ", so only its open subtasks keep the dependency" * is_open
                self._drop(task, dependency, f"work on the task was done although this is unfinished{kept}")
            handed_down[task.id] = inherited + unfinished

    def _needs(self, node: Node) -> list[Node]:
        task = self._tasks[node[0]]
        if node[1]:
            return [(task.id, False), *((child.id, True) for child in self.children.get(task.id, ()))]
        above = [(task.parent_id, False)] if task.parent_id else []
        return above + [(other, True) for other in task.dependencies if other in self._tasks]

    def _break_cycles(self) -> None:
        """One depth-first pass, from the end of the file so that an edge that points down it is the one to go."""
        finished: set[Node] = set()
        for task in reversed(self._tasks.values()):
            path = {(task.id, True): iter(self._needs((task.id, True)))}
            while path:
                node = next(reversed(path))
                needed = next(path[node], None)
                if needed is None:
                    finished.add(path.popitem()[0])
                elif needed in path:
                    # Only a dependency can be dropped, and it is the one kind of edge from a start to a finish.
                    while node[1] or not needed[1]:
                        needed, node = path.popitem()[0], next(reversed(path))
                    self._drop(self._tasks[node[0]], needed[0], "it would close a cycle")
                elif needed not in finished:
                    path[needed] = iter(self._needs(needed))
