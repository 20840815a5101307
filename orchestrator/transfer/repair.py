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
        for task in self._tasks.values():
            task.dependencies = list(dict.fromkeys(task.dependencies))
            for dependency in list(task.dependencies):
                if dependency not in self._tasks and dependency not in self._stored:
                    self._drop(task, dependency, "there is no such task in the file")
                elif task.id in started and not self.is_done(dependency):
                    self._drop(task, dependency, "work on the task was done although this is unfinished")

    def _break_cycles(self) -> None:
        """Sort the graph, and whenever that sticks, drop one dependency of one cycle."""
        needs: dict[Node, dict[Node, None]] = {}
        for task in self._tasks.values():
            start, finish = (task.id, False), (task.id, True)
            needs[start] = {(other, True): None for other in task.dependencies if other in self._tasks}
            needs[start] |= {(task.parent_id, False): None} if task.parent_id else {}
            needs[finish] = {start: None} | {(child.id, True): None for child in self.children.get(task.id, ())}
        followers = defaultdict(list)
        for node, needed in needs.items():
            for other in needed:
                followers[other].append(node)
        free = [node for node, needed in needs.items() if not needed]
        places = {task_id: place for place, task_id in enumerate(self._tasks)}
        for stuck in needs:
            while True:
                while free:
                    for follower in followers.pop(node := free.pop(), ()):
                        if needs[follower].pop(node, True) is None and not needs[follower]:
                            free.append(follower)
                if not needs[stuck]:
                    break
                # The one that points furthest down the file is the likeliest mistake.
                node, needed_node = max(
                    _dependencies_in_cycle(needs, stuck), key=lambda edge: places[edge[1][0]] - places[edge[0][0]]
                )
                self._drop(self._tasks[node[0]], needed_node[0], "it would close a cycle")
                del needs[node][needed_node]
                free += [node] * (not needs[node])


def _dependencies_in_cycle(needs: dict[Node, dict[Node, None]], node: Node) -> list[tuple[Node, Node]]:
    following: dict[Node, Node] = {}
    while node not in following:
        following[node] = next(iter(needs[node]))
        node = following[node]
    walked = list(following.items())
    return [(one, other) for one, other in walked[list(following).index(node) :] if not one[1] and other[1]]
