"""Stores what a file brings. Whatever was imported before is recognised and skipped."""

from typing import Any

from orchestrator import fields, submission
from orchestrator.engine import Engine
from orchestrator.memory.store import Memories, memory_number
from orchestrator.outlines import Outline, Space
from orchestrator.parsing import task_number
from orchestrator.transfer.joining import Joining
from orchestrator.transfer.recognising import origin, read_each, recognise
from orchestrator.transfer.records import Cargo, Report, SpaceRecord
from orchestrator.transfer.repair import Repair
from orchestrator.transfer.restoring import Restoration

_MEMORY_BYTES_A_CALL = 300_000


class _MemoryImport:
    def __init__(self, engine: Engine, cargo: Cargo) -> None:
        self._engine, self._header = engine, cargo.header
        memories = sorted(
            cargo.memories, key=lambda one: int(memory_number(one.id)) if cargo.header else one.metadata.created_at
        )
        self._origins = {
            one.id: origin("memory", cargo.source, one.id, bool(cargo.header) and one.metadata.created_at)
            for one in memories
        }
        found = read_each(engine, "memory_origins", [*self._origins.values()])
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


def run(engine: Engine, cargo: Cargo, *, dry_run: bool = False) -> Report:
    """Tasks are stored all at once. If an import is cut short, running it again finishes it."""
    header, (origins, stored) = cargo.header, recognise(engine, cargo)
    new = [task for task in cargo.tasks if task.id not in stored]
    remarks = cargo.remarks + [remark for task in new for remark in cargo.task_remarks.get(task.id, ())]
    joining = Joining(engine, cargo.tasks, stored, remarks.append)
    repair = Repair(new, joining, remarks.append)
    keeps_ids = header is not None and not stored
    places = {task.id: int(task_number(task.id)) - 1 if keeps_ids else place for place, task in enumerate(new)}
    memories = _MemoryImport(engine, cargo)

    def restoration() -> Restoration:
        batch = Restoration(repair, joining, places, origins, memories.ids)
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
