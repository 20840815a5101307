"""Puts new tasks under the parents that an earlier import stored, without undoing any work done since."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from taskloom_core.admin.transfer import task_tree
from taskloom_core.admin.transfer.earlier_imports import Found, read_each
from taskloom_core.admin.transfer.records import FINISHED, STARTED, Entry
from taskloom_core.store.engine import Engine


@dataclass
class Stored:
    """A task in the workspace. It names others by their ids in the file, if they are in it."""

    number: str
    label: str
    state: str
    parent_id: str | None
    dependencies: list[str]
    children: list[str]
    dependents: list[str]
    is_container: bool
    is_blocked: bool
    is_claimed: bool
    has_result: bool
    has_handler: bool
    has_started: bool


class Joining:
    """Those of the `tasks` that were not `found` are changed in place.

    `states` are the stored tasks' states once the new ones have joined. `stored` is all that is connected with
    them, and is read only if some new task has a stored parent.
    """

    def __init__(
        self,
        engine: Engine,
        tasks: list[Entry],
        found: dict[str, Found],
        remark: Callable[[str], None],
    ) -> None:
        self._remark, self._in_file = remark, {task.id: task for task in tasks}
        self.states = {key: one.state for key, one in found.items()}
        self.numbers = {key: one.id for key, one in found.items()}
        self.stored: dict[str, Stored] = {}
        self._children = task_tree.by_parent(tasks)
        self._started: set[str] = set()
        self._reopened: set[str] = set()
        if joining := [task for task in tasks if task.id not in found and task.parent_id in found]:
            self._read(engine)
            for task in joining:
                self._place(task)

    def _read(self, engine: Engine) -> None:
        keys = {number: key for key, number in self.numbers.items()}
        unread = list(keys)

        def key_of(number: str) -> str:
            if number not in keys:
                keys[number] = f"t{number} in this workspace"
                unread.append(number)
            return keys[number]

        while unread:
            sought, unread = unread, []
            for raw in filter(None, read_each(engine, "connections", sought)):
                self.stored[keys[raw["id"]]] = Stored(
                    number=raw["id"],
                    label=raw["label"],
                    state=raw["state"],
                    parent_id=key_of(raw["parent"]) if raw["parent"] else None,
                    dependencies=[*map(key_of, raw["dependencies"].split())],
                    children=[*map(key_of, raw["children"].split())],
                    dependents=[*map(key_of, raw["dependents"].split())],
                    **raw["facts"],
                )
        for key, task in self.stored.items():
            self.states[key], self.numbers[key] = task.state, task.number
            if task.has_started:
                self._started.update(self.upwards(key))

    def upwards(self, key: str | None) -> Iterator[str]:
        """A stored task and its ancestors."""
        return task_tree.upwards(key, self.stored.get)

    def _was_called_off(self, key: str) -> bool:
        """Whether it is cancelled, and not only because every task that the file had in it is."""
        if self.states[key] != "cancelled":
            return False
        earlier = {child.state for child in self._children.get(key, ()) if child.id in self.stored}
        return earlier != {"cancelled"} or self._in_file[key].state == "cancelled"

    def _obstacle(self, key: str, is_open: bool, has_started: bool) -> str | None:
        """Why a stored task can't take a new subtask."""
        parent, line = self.stored[key], list(self.upwards(key))
        if parent.is_claimed:
            return "is claimed"
        if not parent.is_container and parent.state in ("failed", "verifying"):
            return "has failed" if parent.state == "failed" else "awaits a verdict"
        if not parent.is_container and (parent.has_result or parent.has_handler):
            return f"has a {'result' if parent.has_result else 'handler'}, which subtasks would replace"
        needs = (other for above in line for other in self.stored[above].dependencies)
        if has_started and (parent.is_blocked or not self._reopened.isdisjoint(needs)):
            return "is still blocked here, and work on the subtask has been done"
        completed = (above for above in line if self.states[above] == "completed")
        if is_open and any(not self._started.isdisjoint(self.stored[above].dependents) for above in completed):
            return "is completed, and work that depends on that has started"
        return None

    def _handed_down(self, line: list[str]) -> Iterator[str]:
        """The unfinished dependencies that the file gives to stored ancestors, and which those could not keep."""
        for key in line:
            if key in self._in_file and key in self._started:
                for other in self._in_file[key].dependencies:
                    if other not in self._in_file or task_tree.is_nested(key, other, self.stored.get) or other in line:
                        continue  # it is missing or would close a cycle, as the earlier import reported
                    if self.states.get(other, self._in_file[other].state) != "completed":
                        yield other

    def _place(self, task: Entry) -> None:
        family = task_tree.with_subtasks([task], self._children, lambda child: child.id not in self.numbers)
        line = list(self.upwards(task.parent_id))
        if cancelled := next(filter(self._was_called_off, line), None):
            for member in family:
                if member.state not in FINISHED:
                    member.state = "cancelled"
                    self._remark(f"{member.label} is cancelled, because {self.stored[cancelled].label} is.")
        is_open = task.state != "cancelled" and any(member.state not in FINISHED for member in family)
        has_started = any(member.state in STARTED for member in family)
        if is_open:
            task.dependencies += self._handed_down(line)
        why = ""
        while line and (obstacle := self._obstacle(line[0], is_open, has_started)):
            passed = self.stored[line.pop(0)]
            why = why or f"its parent {passed.label} {obstacle}"
            task.dependencies += passed.dependencies
        task.parent_id, task.group_id = line[0] if line else None, None
        if why:
            place = f"under {self.stored[line[0]].label}" if line else "at the top level"
            self._remark(f"{task.label} is {place}, since {why}.")
        if has_started:
            self._started.update(line)
        for key in line if is_open else ():
            if self.states[key] in FINISHED:
                self._remark(f"{self.stored[key].label} was {self.states[key]}, and is open again for {task.label}.")
                self._reopened.add(key)
                self.states[key] = "pending"
