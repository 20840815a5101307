"""Stores what a file brings. Whatever was imported before is recognised and skipped."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from orchestrator import fields, limits, submission
from orchestrator.engine import Engine
from orchestrator.memory.store import Memories, memory_number
from orchestrator.outlines import Outline, Space
from orchestrator.parsing import task_number
from orchestrator.transfer.records import Cargo, Report, SpaceRecord, TaskRecord
from orchestrator.transfer.repair import Repair
from orchestrator.transfer.restoring import Restoration

T = TypeVar("T")

_A_CALL = 500
_MEMORY_BYTES_A_CALL = 300_000


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _A_CALL] for start in range(0, len(items), _A_CALL))


def _origin(*parts: object) -> str:
    return hashlib.sha256(fields.as_text(parts).encode()).hexdigest()[:24]


class _MemoryImport:
    def __init__(self, engine: Engine, cargo: Cargo) -> None:
        self._engine, self._header = engine, cargo.header
        memories = sorted(
            cargo.memories, key=lambda one: int(memory_number(one.id)) if cargo.header else one.metadata.created_at
        )
        self._origins = {
            one.id: _origin("memory", cargo.source, one.id, bool(cargo.header) and one.metadata.created_at)
            for one in memories
        }
        found = [
            number
            for part in _batches([*self._origins.values()])
            for number in engine.read("memory_origins", {"origins": part})
        ]
        self.ids = {key: f"m{number}" for key, number in zip(self._origins, found, strict=True) if number}
        if cargo.header:  # it may be this workspace's own export
            created = {one.id: one.metadata.created_at for one in Memories(engine).existing(self._origins)}
            self.ids |= {one.id: one.id for one in memories if created.get(one.id) == one.metadata.created_at}
        self.new = [one for one in memories if one.id not in self.ids]

    def store(self) -> None:
        batch: dict[str, dict[str, Any]] = {}
        size = 0
        for one in self.new:
            times = {
                "created": fields.timestamp(one.metadata.created_at),
                "updated": fields.timestamp(one.metadata.updated_at),
            }
            batch[one.id] = one.model_dump(include={"content", "summary"}, exclude_none=True) | times
            batch[one.id] |= {"tags": one.metadata.tags, "origin": self._origins[one.id]}
            batch[one.id] |= {"number": int(memory_number(one.id))} if self._header else {}
            size += len(one.content) + 1_000 + 100 * len(one.metadata.tags)
            if size > _MEMORY_BYTES_A_CALL or one is self.new[-1]:
                stored = self._engine.write("remember", {"memories": list(batch.values())})["ids"]
                self.ids |= {key: f"m{number}" for key, number in zip(batch, stored, strict=True)}
                batch, size = {}, 0
        if self._header and self._header.last_memory:
            self._engine.write("remember", {"memories": [], "last_id": self._header.last_memory})


def _merge(record: SpaceRecord, outline: Outline) -> int:
    """An empty space takes the items as they were. Any other gains those that it lacks, with new numbers."""
    if not outline.last_number:
        outline.items, outline.focus = {item.number: item for item in record.items}, record.focus
        outline.last_number = max([record.last_number, *outline.items])
        outline.remove([])
        return len(record.items)
    present = {(item.created_at, item.title): item for item in outline}
    new = [item for item in record.items if (item.created_at, item.title) not in present]
    for item in new:
        label = None if item.label and outline.find(item.label) else item.label
        details = item.model_dump(exclude={"number", "rank", "title", "label"})
        present[item.created_at, item.title] = outline.add(item.title, label=label, **details)
    numbers = {item.number: present[item.created_at, item.title].number for item in record.items}
    for item in new:
        outline.items[numbers[item.number]].parent = numbers.get(item.parent or 0)
    return len(new)


def _import_space(engine: Engine, record: SpaceRecord, dry_run: bool) -> int:
    space = Space(engine, record.user, record.kind)
    return _merge(record, space.read()) if dry_run else space.revise(lambda outline: _merge(record, outline))


def _inherit(new: list[TaskRecord], earlier: dict[str, TaskRecord]) -> None:
    """A task whose parent was imported earlier is not put under it, so it takes on what that waits for."""
    for task in new:
        above = earlier.get(task.parent_id or "")
        for _ in range(limits.DEPTH):  # not for ever, even in a damaged file
            if not above:
                break
            task.dependencies += above.dependencies
            above = earlier.get(above.parent_id or "")


def run(engine: Engine, cargo: Cargo, *, dry_run: bool = False) -> Report:
    """Tasks are stored all at once. If an import is cut short, running it again finishes it."""
    header, origins, sought = cargo.header, {}, []
    for task in cargo.tasks:
        created = task.created_at and fields.timestamp(task.created_at)
        origins[task.id] = _origin("task", cargo.source, task.id, created, task.title if not header else "")
        sought.append([origins[task.id], task_number(task.id), created or 0] if header else [origins[task.id]])
    found = [one for part in _batches(sought) for one in engine.read("origins", {"sought": part})]
    stored = {task.id: one for task, one in zip(cargo.tasks, found, strict=True) if one}
    new, remarks = [task for task in cargo.tasks if task.id not in stored], list(cargo.remarks)
    _inherit(new, {task.id: task for task in cargo.tasks if task.id in stored})
    repair = Repair(new, {key: state for key, (_, state) in stored.items()}, remarks.append)
    keeps_ids = header is not None and not stored
    places = {task.id: int(task_number(task.id)) - 1 if keeps_ids else place for place, task in enumerate(new)}
    memories = _MemoryImport(engine, cargo)

    def restoration() -> Restoration:
        batch = Restoration(repair, places, origins, {key: number for key, (number, _) in stored.items()}, memories.ids)
        batch.count = max(max(places.values(), default=-1) + 1, header.last_task if header and keeps_ids else 0)
        return batch

    batch = restoration()  # so that whatever is wrong with it is found before anything is stored
    if not dry_run:
        memories.store()
        if new:
            batch = restoration() if memories.new and any(task.linked_memories for task in new) else batch
            submission.send(engine, batch, None, restoring=True, origin=origins[new[0].id])
    return Report(
        source=cargo.source,
        dry_run=dry_run,
        tasks=len(new),
        memories=len(memories.new),
        private_items=sum(_import_space(engine, record, dry_run) for record in cargo.spaces),
        already_there=len(stored) + len(cargo.memories) - len(memories.new),
        left_out=repair.left_out,
        remarks=remarks,
    )
