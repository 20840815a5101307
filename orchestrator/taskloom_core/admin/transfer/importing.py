"""Stores what a file brings. Whatever was imported before is recognised and skipped."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from pydantic_core import to_json

from taskloom_core.admin.transfer import schedule_transfer
from taskloom_core.admin.transfer.earlier_imports import origin, read_each, recognise
from taskloom_core.admin.transfer.graph_repair import Repair
from taskloom_core.admin.transfer.import_rows import Restoration
from taskloom_core.admin.transfer.new_subtasks import Joining
from taskloom_core.admin.transfer.records import Cargo, Report, SpaceRecord
from taskloom_core.memory.store import fetch, memory_number
from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError, StoreError
from taskloom_core.model.parsing import task_number
from taskloom_core.planning import submission
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import encode_tasks
from taskloom_core.todos.private_lists import Outline, Space

_MEMORY_BYTES_A_CALL = 300_000
_OVERHEAD = 1.25  # Redis's allocator rounds a size up by as much as this


class _MemoryImport:
    def __init__(self, engine: Engine, cargo: Cargo) -> None:
        self._engine, self._cargo, self._header = engine, cargo, cargo.header
        memories = sorted(
            cargo.memory_entries(), key=lambda one: int(memory_number(one.id)) if cargo.header else one.created_at
        )
        self._origins = {
            one.id: origin("memory", cargo.source, one.id, bool(cargo.header) and one.created_at) for one in memories
        }
        found = read_each(engine, "memory_origins", [*self._origins.values()])
        self.ids = {key: f"m{number}" for key, number in zip(self._origins, found, strict=True) if number}
        if cargo.header:  # it may be this workspace's own export
            namesakes = fetch(engine, (memory_number(one.id) for one in memories))
            for one, (_, stored) in zip(memories, namesakes, strict=True):
                if stored and stored["created_at"] == encode_tasks.timestamp(one.created_at):
                    self.ids[one.id] = one.id
        self.new = [one for one in memories if one.id not in self.ids]
        self.already_there = len(memories) - len(self.new)

    def batches(self) -> Iterator[dict[str, dict[str, Any]]]:
        batch: dict[str, dict[str, Any]] = {}
        size = 0
        for entry in self.new:
            one = self._cargo.memory(entry.key)
            times = {
                "created": encode_tasks.timestamp(one.metadata.created_at),
                "updated": encode_tasks.timestamp(one.metadata.updated_at),
            }
            batch[one.id] = one.model_dump(include={"content", "summary"}, exclude_none=True) | times
            batch[one.id] |= {"tags": one.metadata.tags, "origin": self._origins[one.id]}
            batch[one.id] |= {"number": int(memory_number(one.id))} if self._header else {}
            size += len(one.content) + 1_000 + 100 * len(one.metadata.tags)
            if size > _MEMORY_BYTES_A_CALL or entry is self.new[-1]:
                yield batch
                batch, size = {}, 0

    def store(self) -> None:
        for batch in self.batches():
            stored = self._engine.write("remember", {"memories": list(batch.values())})["ids"]
            self.ids |= {key: f"m{number}" for key, number in zip(batch, stored, strict=True)}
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


def _try_space(engine: Engine, record: SpaceRecord) -> int:
    """How many items the space would gain."""
    outline = Space(engine, record.user, record.kind).read()
    count = _merge(record, outline)
    outline.make_room()
    where = f"The private {record.kind} of {record.user}"
    if len(outline.items) > limits.OUTLINE_ITEMS:
        raise InvalidInputError(f"{where} would have over {limits.OUTLINE_ITEMS:,} items. Remove some.")
    try:
        for item in outline:
            outline.ancestors(item)
    except InvalidInputError as error:
        raise InvalidInputError(f"{where}: {error}") from None
    return count


def _require_room(engine: Engine, size: int) -> None:
    engine.server.require_room()
    info = engine.persist(engine.server.info)
    most, needed = int(info.get("maxmemory", 0)), round(size * _OVERHEAD)
    if most and needed > (free := max(0, most - int(info.get("used_memory", 0)))):
        raise StoreError(
            f"The import needs about {needed:,} bytes of Redis's memory and {free:,} are free, so nothing was stored. "
            "Delete or prune tasks, or raise its maxmemory."
        )


def run(engine: Engine, cargo: Cargo, *, dry_run: bool = False) -> Report:
    """Tasks are stored all at once. If an import is cut short, running it again finishes it."""
    header, (entries, origins, stored) = cargo.header, recognise(engine, cargo)
    new = [task for task in entries if task.id not in stored]
    remarks = cargo.remarks + [remark for task in new for remark in cargo.task_remarks.get(task.id, ())]
    joining = Joining(engine, entries, stored, remarks.append)
    repair = Repair(new, joining, remarks.append)
    keeps_ids = header is not None and not stored
    places = {task.id: int(task_number(task.id)) - 1 if keeps_ids else place for place, task in enumerate(new)}
    count = max(max(places.values(), default=-1) + 1, header.last_task if header and keeps_ids else 0)
    memories, tasks = _MemoryImport(engine, cargo), Restoration(cargo, repair, joining, places, origins)

    # Everything is made once and thrown away, so that whatever is wrong is found before anything is stored.
    parts = chain(tasks.chunks(memories.ids) if new else (), memories.batches())
    size = sum(len(to_json(part)) for part in parts)
    private_items = 0
    for record in cargo.spaces():
        gained = _try_space(engine, record)
        private_items, size = private_items + gained, size + (len(to_json(record)) if gained else 0)
    new_schedules = schedule_transfer.checked(engine, cargo)
    if size:
        _require_room(engine, size)

    if not dry_run:
        memories.store()
        if new:
            args = {"count": count, "levels": tasks.levels, "restoring": True, "origin": origins[new[0].id]}
            args["needs_fates"] = tasks.needs_fates
            submission.stream(engine, tasks.chunks(memories.ids), **args)
        for record in cargo.spaces():
            Space(engine, record.user, record.kind).revise(partial(_merge, record))
        for arguments in new_schedules:
            engine.write("set_schedule", arguments)
    return Report(
        source=cargo.source,
        dry_run=dry_run,
        tasks=len(new),
        memories=len(memories.new),
        private_items=private_items,
        schedules=len(new_schedules) or None,
        already_there=len(stored) + memories.already_there,
        left_out=repair.left_out,
        remarks=remarks,
    )
