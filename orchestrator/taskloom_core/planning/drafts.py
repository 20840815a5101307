"""Checks a plan within itself and cuts it into the chunks that lua/ops/add.lua stores."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from graphlib import CycleError as GraphCycleError
from graphlib import TopologicalSorter
from typing import Any

from taskloom_core.model import limits, references
from taskloom_core.model.errors import CycleError, InvalidInputError
from taskloom_core.model.inputs import Described, ExecutionConfig, Subtask, Todo
from taskloom_core.model.parsing import ID_PATTERN, nearest, task_number
from taskloom_core.store.wire import encode_tasks

_STORED_ID = re.compile(ID_PATTERN)
# Each chunk is one bounded step in Redis.
_CHUNK_WEIGHT = 250
_BYTES_A_WEIGHT = 2_000
_CHUNK_EDGES = 1_000
_SHOWN_IN_CYCLE = 20
NO_PARENT = -1


def cut(rows: Iterable[list[Any]], edges: list[int]) -> Iterator[dict[str, Any]]:
    """Rows first and then edges. A small plan is one chunk."""
    chunk: dict[str, Any] = {"rows": []}
    weight = 0.0
    for row in rows:
        if weight >= _CHUNK_WEIGHT:
            yield chunk
            chunk, weight = {"rows": []}, 0.0
        chunk["rows"].append(row)
        weight += 1 + (len(row[5]) + len(row[6])) / _BYTES_A_WEIGHT
        if len(row) > 7:
            outside, texts = row[7].get("outside", ()), row[7].get("texts", {})
            weight += 1 + len(outside) + texts.get("tags", "").count(",") / 4
            weight += sum(map(len, texts.values())) / _BYTES_A_WEIGHT
            if past := row[7].get("past"):
                weight += sum(0.3 + len(entry) / _BYTES_A_WEIGHT for entry in (*past["history"], *past["notes"]))
            if outside:
                chunk.setdefault("outside", []).extend(outside)
    if weight + len(edges) / 4 <= _CHUNK_WEIGHT:
        yield chunk | {"edges": edges}
        return
    yield chunk
    for start in range(0, len(edges), 2 * _CHUNK_EDGES):
        yield {"edges": edges[start : start + 2 * _CHUNK_EDGES]}


class Batch:
    """Rows and edges for the engine. `count` is how many ids they take, and `levels` how deep they nest."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.edges: list[int] = []
        self.count = self.levels = 0

    def chunks(self) -> Iterator[dict[str, Any]]:
        return cut(self.rows, self.edges)


class Draft(Batch):
    """Tasks about to be stored. They are numbered from 0, and a main task comes first."""

    def __init__(self, subtasks: Sequence[Subtask | Todo], main: Described | None = None) -> None:
        super().__init__()
        self._subtasks, self._main = subtasks, main
        self._offset = 1 if main else 0
        self.count = len(subtasks) + self._offset
        self._keys = self._index_keys()
        self._dependencies: list[list[int]] = []
        self._parents: list[int] = []
        self._nested = self._forward = False
        self._default_priority = encode_tasks.PRIORITY_NUMBERS[(main and main.priority) or "medium"]
        if main:
            self._add(0, main, None, (), NO_PARENT)
            self.rest(0)["container"] = True
        for position, subtask in enumerate(subtasks):
            try:
                parent = self._parent(subtask)
                self._add(position + self._offset, subtask, subtask.execution_config, subtask.dependencies, parent)
            except InvalidInputError as error:
                raise InvalidInputError(f"{self.label(position)}: {error}") from None
        if (edges := sum(map(len, self._dependencies))) > limits.PLAN_EDGES:
            raise InvalidInputError(f"The plan has {edges:,} dependencies, and the limit is {limits.PLAN_EDGES:,}.")
        if self._nested or self._forward:
            self._refuse_cycles()
        self.edges = [
            end for number, needs in enumerate(self._dependencies) for need in needs for end in (number, need)
        ]
        self.levels = self._nest() if self._nested else 1

    def label(self, position: int) -> str:
        subtask = self._subtasks[position]
        return (
            f'"{subtask.title[:80]}"' if isinstance(subtask, Todo) else f'subtasks[{position}] "{subtask.title[:80]}"'
        )

    def _index_keys(self) -> dict[str, int]:
        keys: dict[str, int] = {}
        for position, subtask in enumerate(self._subtasks):
            if isinstance(subtask, Todo) or (key := subtask.key) is None:
                continue
            if key in keys:
                raise InvalidInputError(f'{self.label(position)} and {self.label(keys[key])} share the key "{key}".')
            if key.isdecimal() and key != str(position):
                raise InvalidInputError(f'{self.label(position)}: the key "{key}" would be read as an index.')
            keys[key] = position
        return keys

    def _resolve(self, reference: int | str) -> int | str:
        """The number in this draft that a reference means, or a stored task's number as text."""
        if isinstance(self._subtasks[0], Todo):
            return task_number(reference)
        if isinstance(reference, str):
            if reference in self._keys:
                return self._keys[reference] + self._offset
            if _STORED_ID.match(reference):
                return reference[1:]
            if not (reference.isdecimal() and len(reference) < 10):
                hint = nearest(reference[:60], list(self._keys)[:2000]) if self._keys else "No subtask has a key."
                raise InvalidInputError(f'"{reference[:60]}" is not a key, an index or a task id. {hint}')
            reference = int(reference)
        if not 0 <= reference < len(self._subtasks):
            raise InvalidInputError(
                f"There is no subtask {reference}: indexes run from 0 to {len(self._subtasks) - 1}."
            )
        return reference + self._offset

    def _parent(self, subtask: Subtask | Todo) -> int:
        if isinstance(subtask, Todo) or subtask.parent is None:
            return 0 if self._main else NO_PARENT
        parent = self._resolve(subtask.parent)
        if isinstance(parent, str):
            raise InvalidInputError(
                f"parent must be another subtask. To put tasks under t{parent}, add subtasks to it."
            )
        self._nested = True
        return parent

    def _refer(self, number: int, needs: list[int | str], reference: references.ResultOf) -> int | str:
        """Add a reference's task to `needs`, and return it as the task `number` stores it."""
        target = self._resolve(reference.task)
        if isinstance(target, str) and isinstance(reference, references.DocumentReference) and target not in needs:
            raise InvalidInputError(references.unlisted(f"t{target}"))
        needs.append(target)
        return target if isinstance(target, str) else target - number

    def rest(self, number: int) -> dict[str, Any]:
        row = self.rows[number]
        if len(row) < 8:
            row.append({})
        rest: dict[str, Any] = row[7]
        return rest

    def _add(
        self,
        number: int,
        task: Described,
        config: ExecutionConfig | None,
        named: Sequence[int | str] | None,
        parent: int,
    ) -> None:
        texts: dict[str, Any] = {}
        more: dict[str, Any] = {}
        encode_tasks.describe(task, texts, more)
        needs = [self._resolve(reference) for reference in named] if named else []
        params = encode_tasks.configure(config, texts, more, partial(self._refer, number, needs)) if config else ""
        inside: list[int] = []
        outside: list[str] = []
        if needs:
            for need in dict.fromkeys(needs):
                if isinstance(need, str):
                    outside.append(need)
                else:
                    inside.append(need)
            self._forward = self._forward or max(inside, default=-1) >= number
            if len(outside) > limits.STORED_DEPENDENCIES:
                raise InvalidInputError(f"A task can name at most {limits.STORED_DEPENDENCIES:,} stored tasks.")
        priority = encode_tasks.PRIORITY_NUMBERS[task.priority] if task.priority else self._default_priority
        row = [number, parent, len(inside), priority, (config and config.handler) or "", task.title, params]
        if texts or more or outside:
            row.append({name: part for name, part in (("texts", texts), ("more", more), ("outside", outside)) if part})
        self.rows.append(row)
        self._dependencies.append(inside)
        self._parents.append(parent)

    def _refuse_cycles(self) -> None:
        """A task's start (2n) and finish (2n + 1) are separate nodes, as lua/model/cycles.lua explains."""
        graph: TopologicalSorter[int] = TopologicalSorter()
        for number, (needs, parent) in enumerate(zip(self._dependencies, self._parents, strict=True)):
            graph.add(2 * number, *[2 * need + 1 for need in needs])
            graph.add(2 * number + 1, 2 * number)
            if parent >= self._offset:
                graph.add(2 * number, 2 * parent)
                graph.add(2 * parent + 1, 2 * number + 1)
        try:
            graph.prepare()
        except GraphCycleError as error:
            numbers = list(dict.fromkeys(node // 2 for node in reversed(error.args[1])))
            path = [self.label(number - self._offset) for number in numbers[:_SHOWN_IN_CYCLE]]
            path += [f"({len(numbers) - len(path):,} more)"] * (len(numbers) > len(path)) + path[:1]
            hint = " A container waits for its subtasks, and they wait for its dependencies." * self._nested
            raise CycleError(
                f"The plan has a cycle, in which each waits for the next: {' -> '.join(path)}.{hint}"
            ) from None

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
            if self.rows[parent][4]:
                raise InvalidInputError(
                    f"{self.label(parent - self._offset)} is a parent, so its handler would never run. "
                    "Give the handler to a subtask."
                )
            self.rest(parent)["container"] = True
        self.rows.sort(key=lambda row: depths[row[0]])
        return max(depths.values())
