"""Makes an imported graph one that the engine can hold, by leaving out as little as it must."""

from collections.abc import Callable

from taskloom_core.admin import derived_facts
from taskloom_core.admin.transfer import task_tree
from taskloom_core.admin.transfer.new_subtasks import Joining, Stored
from taskloom_core.admin.transfer.records import FINISHED, STARTED, Entry, LeftOut
from taskloom_core.model import cycles
from taskloom_core.model.errors import InvalidInputError

Node = tuple[str, bool]  # a task's id, and whether this is its finish or its start

_CLOSES_CYCLE = "it would close a cycle"


class Repair:
    """`tasks` are changed in place. `joining` knows the tasks that are already in the workspace."""

    def __init__(self, tasks: list[Entry], joining: Joining, remark: Callable[[str], None]) -> None:
        self._tasks, self._remark = {task.id: task for task in tasks}, remark
        self._states, self._stored = joining.states, joining.stored
        self.left_out: list[LeftOut] = []
        for task in tasks:
            if task.parent_id and task.parent_id not in self._tasks and task.parent_id not in self._stored:
                remark(f"{task.label} is at the top level, since its parent {task.parent_id} is not in the file.")
                task.parent_id = task.group_id = None
        self.children = task_tree.by_parent(tasks)
        tops = (task for task in tasks if task.parent_id not in self._tasks)
        self.parents_first = task_tree.with_subtasks(tops, self.children)
        if len(self.parents_first) < len(tasks):
            raise InvalidInputError("Some tasks in the file are their own ancestors.")
        self._drop_impossible(self._settle_containers())
        self._break_cycles()

    def fate_of(self, task_id: str) -> str:
        if task_id in self._tasks:
            return self._tasks[task_id].fate
        return {"completed": "done", "skipped": "done", "failed": "failed"}.get(self._states[task_id], "open")

    def _find(self, task_id: str) -> Entry | Stored | None:
        return self._tasks.get(task_id) or self._stored.get(task_id)

    def _drop(self, task: Entry, dependency: str, reason: str) -> None:
        task.dependencies.remove(dependency)
        other = self._find(dependency)
        self.left_out.append(LeftOut(task=task.label, dependency=other.label if other else dependency, reason=reason))

    def _settle_containers(self) -> set[str]:
        """Give containers the states that their children make. Returns the tasks in which work has started."""
        started = set()
        for task in reversed(self.parents_first):
            children = self.children.get(task.id, ())
            if task.state == "completed" and any(not child.is_finished for child in children):
                self._remark(f"{task.label} was marked as done, and stays open because it has open subtasks.")
                task.state = "pending"
            if task.state in STARTED or any(child.id in started for child in children):
                started.add(task.id)
        return started

    def _drop_impossible(self, started: set[str]) -> None:
        handed_down: dict[str | None, list[str]] = {}
        for task in self.parents_first:
            own = task.dependencies = list(dict.fromkeys(task.dependencies))
            for dependency in [other for other in own if other not in self._tasks and other not in self._states]:
                self._drop(task, dependency, "there is no such task in the file")
            inherited = [other for other in handed_down.get(task.parent_id, ()) if other not in own]
            if task.id not in started:
                task.dependencies += inherited
                continue
            unfinished = [other for other in own if derived_facts.holds_back(self.fate_of(other), task.run_when)]
            if task.state in FINISHED:  # nothing in it is left to wait
                inherited, has_open_subtasks = [], False
            else:
                has_open_subtasks = any(not child.is_finished for child in self.children.get(task.id, ()))
            for dependency in unfinished:
                if task_tree.is_nested(task.id, dependency, self._find):
                    # If it were passed to the open subtasks, the same cycle would be reported for each of them.
                    self._drop(task, dependency, _CLOSES_CYCLE)
                    continue
                kept = ", so only its open subtasks keep the dependency" * has_open_subtasks
                self._drop(task, dependency, f"work on the task was done although this is unfinished{kept}")
                inherited += [dependency] * has_open_subtasks
            handed_down[task.id] = inherited

    def _needs(self, node: Node) -> list[Node]:
        """A cycle can pass through stored tasks, once a new task is under one of them."""
        task_id, is_finish = node
        stored = self._stored.get(task_id)
        if is_finish:
            children = [child.id for child in self.children.get(task_id, ())] + (stored.children if stored else [])
            needs = [(task_id, False), *((child, True) for child in children)]
        else:
            task = stored or self._tasks[task_id]
            needs = [(task.parent_id, False)] if task.parent_id else []
            needs += [(other, True) for other in task.dependencies]
        return [need for need in needs if need[0] in self._tasks or need[0] in self._stored]

    def _is_new_dependency(self, node: Node, needed: Node) -> bool:
        """A dependency is the only kind of edge from a start to a finish. A stored task's must stay."""
        (task_id, from_finish), (_, to_finish) = node, needed
        return to_finish and not from_finish and task_id in self._tasks

    def _break_cycles(self) -> None:
        """The search starts from the end of the file, so that a dependency on a later task is the one to go."""
        finishes = ((task_id, True) for task_id in reversed(self._tasks))
        for (task_id, _), (dependency, _) in cycles.edges_to_drop(finishes, self._needs, self._is_new_dependency):
            self._drop(self._tasks[task_id], dependency, _CLOSES_CYCLE)
