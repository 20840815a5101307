"""Checks a plan within itself and turns it into the rows that lua/ops/add.lua stores."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from taskloom_core.model import cycles, limits, references
from taskloom_core.model.errors import CycleError, InvalidInputError
from taskloom_core.model.inputs import Described, Subtask, Todo
from taskloom_core.model.options import PRIORITY_NUMBERS
from taskloom_core.model.parsing import ID_PATTERN, nearest, task_number
from taskloom_core.store.wire import encode_tasks, task_rows
from taskloom_core.store.wire.stored_names import SETTINGS_KEY
from taskloom_core.store.wire.task_rows import NO_PARENT

_STORED_ID = re.compile(ID_PATTERN)
_SHOWN_IN_CYCLE = 20
_MOST_HINTS = 5
_UNKNOWN = "0"  # no task has this number


class Batch:
    """Rows and edges for the engine. `count` is how many ids they take, and `levels` how deep they nest."""

    def __init__(self) -> None:
        self.rows: list[task_rows.Row] = []
        self.edges: list[int] = []
        self.count = self.levels = 0
        self.needs_fates = False  # see lua/model/fates.lua

    def chunks(self) -> Iterator[dict[str, Any]]:
        return task_rows.in_chunks(self.rows, self.edges)


class Draft(Batch):
    """Tasks about to be stored. They are numbered from 0, and a main task comes first.

    `stored` has the numbers of stored tasks that they name by key. Other names end up in `unknown`, each with its
    refusal, and the draft is then not to be used.
    """

    def __init__(
        self, subtasks: Sequence[Subtask | Todo], main: Described | None = None, stored: Mapping[str, str] = {}
    ) -> None:
        super().__init__()
        self._stored, self._position = stored, 0
        self.unknown: dict[str, str] = {}
        self._subtasks, self._main = subtasks, main
        self._offset = 1 if main else 0
        self.count = len(subtasks) + self._offset
        self._is_todo = bool(subtasks) and isinstance(subtasks[0], Todo)  # a todo is always drafted alone
        self.keys = self._index_keys()
        self._needs: list[int | str] = []  # of the task that is being added
        self._parents: list[int] = []
        self._nested = self._forward = False
        self._default_priority = (
            PRIORITY_NUMBERS[main.priority] if main and main.priority else task_rows.DEFAULT_PRIORITY
        )
        if main:
            self._add(0, main, (), NO_PARENT)
            self.rest(0)["container"] = True
        top = 0 if main else NO_PARENT
        for position, subtask in enumerate(subtasks):
            self._position = position
            try:
                parent = top if (named := getattr(subtask, "parent", None)) is None else self._parent(named)
                self._add(position + self._offset, subtask, subtask.dependencies, parent)
            except InvalidInputError as error:
                raise InvalidInputError(f"{self.label(position)}: {error}") from None
        if (edges := len(self.edges) // 2) > limits.PLAN_EDGES:
            raise InvalidInputError(f"The plan has {edges:,} dependencies, and the limit is {limits.PLAN_EDGES:,}.")
        if self._nested or self._forward:
            self._refuse_cycles()
        self.levels = self._nest() if self._nested else 1

    def label(self, position: int) -> str:
        subtask = self._subtasks[position]
        return (
            f'"{subtask.title[:80]}"' if isinstance(subtask, Todo) else f'subtasks[{position}] "{subtask.title[:80]}"'
        )

    def _index_keys(self) -> dict[str, int]:
        keys: dict[str, int] = {}
        for position, subtask in enumerate(self._subtasks):
            if (key := getattr(subtask, "key", None)) is None:
                continue
            if key in keys:
                raise InvalidInputError(f'{self.label(position)} and {self.label(keys[key])} share the key "{key}".')
            if key.isdecimal() and key != str(position):
                raise InvalidInputError(f'{self.label(position)}: the key "{key}" would be read as an index.')
            keys[key] = position
        return keys

    def _resolve(self, reference: int | str) -> int | str:
        """The number in this draft that a reference means, or a stored task's number as text."""
        if self._is_todo:
            return task_number(reference)
        if isinstance(reference, str):
            if reference in self.keys:
                return self.keys[reference] + self._offset
            if _STORED_ID.match(reference):
                return reference[1:]
            if not (reference.isdecimal() and len(reference) < 10):
                return self._stored.get(reference) or self._note_unknown(reference)
            reference = int(reference)
        if not 0 <= reference < len(self._subtasks):
            raise InvalidInputError(
                f"There is no subtask {reference}: indexes run from 0 to {len(self._subtasks) - 1}."
            )
        return reference + self._offset

    def _note_unknown(self, name: str) -> str:
        hint = ""
        if len(self.unknown) < _MOST_HINTS:
            hint = nearest(name[:60], list(self.keys)[:2000]) if self.keys else "No subtask has a key."
        problem = f'{self.label(self._position)}: "{name[:60]}" is not a key, an index or a task id. {hint}'
        self.unknown.setdefault(name, problem)
        return _UNKNOWN

    def _parent(self, reference: int | str) -> int:
        parent = self._resolve(reference)
        if parent == _UNKNOWN:
            raise InvalidInputError(self.unknown[str(reference)].removeprefix(f"{self.label(self._position)}: "))
        if isinstance(parent, str):
            raise InvalidInputError(
                f"parent must be another subtask. To put tasks under t{parent}, add subtasks to it."
            )
        self._nested = True
        return parent

    def _refer(self, reference: references.ResultOf) -> int | str:
        """Make a reference's task a dependency of the task that is being added, and return it as that stores it."""
        target, needs = self._resolve(reference.task), self._needs
        if (
            isinstance(target, str)
            and isinstance(reference, references.DocumentReference)
            and target not in (_UNKNOWN, *needs)
        ):
            raise InvalidInputError(references.unlisted(f"t{target}"))
        needs.append(target)
        return target if isinstance(target, str) else target - len(self.rows)

    def rest(self, number: int) -> dict[str, Any]:
        """The extras of a task's row, to be added to."""
        return task_rows.extras(self.rows[number])

    def _add(self, number: int, task: Described, named: Sequence[int | str] | None, parent: int) -> None:
        self._needs = [*map(self._resolve, named)] if named else []
        fields = encode_tasks.fields_of(task, self._refer)
        if fields.settings:
            self._check_together(fields)
        if self.keys and (key := getattr(task, "key", None)):
            fields.texts["key"] = key
        row = task_rows.build(number, parent, 0, task.title, fields, self._default_priority)
        self.rows.append(row)
        self._parents.append(parent)
        if self._needs:
            self._link(number, row)

    def _check_together(self, fields: encode_tasks.StoredFields) -> None:
        settings = fields.settings
        self.needs_fates |= "run_when" in settings or "allow_failure" in settings
        if settings.get("run_when") == "failed" and not self._needs:
            raise InvalidInputError("runWhen is failed, so it needs a dependency that may fail.")
        if "handler" in fields.columns and settings.keys() & {"assignee", "signal"}:
            other = "waitFor" if "signal" in settings else "an assignee"
            raise InvalidInputError(f"It names a handler, so a worker runs it, and it can't also have {other}.")
        if "signal" in settings and settings.keys() & {"assignee", "check"}:
            raise InvalidInputError("It waits for a signal, so it can have no assignee or check.")
        if "signal" in settings and self._is_todo and not getattr(self._subtasks[0], "group_id", None):
            raise InvalidInputError("Signals are sent to a group, so give it a groupId.")

    def _link(self, number: int, row: task_rows.Row) -> None:
        """Dependencies in the draft become edges. Those on stored tasks go in the row."""
        outside = []
        for need in dict.fromkeys(self._needs):
            if isinstance(need, str):
                outside.append(need)
            else:
                self.edges += (number, need)
                row[task_rows.WAITS] += 1
                self._forward = self._forward or need >= number
        if len(outside) > limits.STORED_DEPENDENCIES:
            raise InvalidInputError(f"A task can name at most {limits.STORED_DEPENDENCIES:,} stored tasks.")
        if outside:
            task_rows.extras(row)["outside"] = outside

    def _refuse_cycles(self) -> None:
        """A task's start (2n) and finish (2n + 1) are separate nodes, as lua/model/cycles.lua explains."""
        needs = [[node - 1] if node % 2 else [] for node in range(2 * self.count)]
        for number, need in zip(self.edges[::2], self.edges[1::2], strict=True):
            needs[2 * number].append(2 * need + 1)
        for number, parent in enumerate(self._parents):
            if parent >= self._offset:
                needs[2 * number].append(2 * parent)
                needs[2 * parent + 1].append(2 * number + 1)
        if cycle := cycles.first(range(len(needs)), needs.__getitem__):
            numbers = list(dict.fromkeys(node // 2 for node in cycle))
            path = [self.label(number - self._offset) for number in numbers[:_SHOWN_IN_CYCLE]]
            path += [f"({len(numbers) - len(path):,} more)"] * (len(numbers) > len(path)) + path[:1]
            hint = " A container waits for its subtasks, and they wait for its dependencies." * self._nested
            raise CycleError(f"The plan has a cycle, in which each waits for the next: {' -> '.join(path)}.{hint}")

    def _nest(self) -> int:
        """Mark containers and put parents before their children. Returns how many levels there are."""
        depths: dict[int, int] = {NO_PARENT: -self._offset}
        for number in range(self.count):
            chain = []
            while number not in depths:
                chain.append(number)
                number = self._parents[number]
            for depth, below in enumerate(reversed(chain), depths[number] + 1):
                depths[below] = depth
        for parent in set(self._parents) - {NO_PARENT}:
            if self.rows[parent][task_rows.HANDLER]:
                raise InvalidInputError(
                    f"{self.label(parent - self._offset)} is a parent, so its handler would never run. "
                    "Give the handler to a subtask."
                )
            if self.rest(parent).get(SETTINGS_KEY, {}).keys() & {"assignee", "signal"}:
                raise InvalidInputError(
                    f"{self.label(parent - self._offset)} is a parent, so give its assignee or waitFor to a subtask."
                )
            self.rest(parent)["container"] = True
        self.rows.sort(key=lambda row: depths[row[task_rows.NUMBER]])
        return max(depths.values())
