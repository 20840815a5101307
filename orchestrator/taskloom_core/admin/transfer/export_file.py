"""Our own export: JSON Lines, each {"KIND": {...}}. A header comes first and a count last, so a cut file is noticed."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

from pydantic_core import from_json

from taskloom_core.admin.transfer import schedule_transfer
from taskloom_core.admin.transfer.export_capture import Capture
from taskloom_core.admin.transfer.export_mending import Mending
from taskloom_core.admin.transfer.records import (
    FORMAT,
    LABEL,
    Cargo,
    Counters,
    Entry,
    Header,
    MemoryEntry,
    ScheduleRecord,
    SignalRecord,
    SpaceRecord,
    TaskRecord,
)
from taskloom_core.admin.transfer.spill_file import Shelf
from taskloom_core.memory.store import Memories, Memory
from taskloom_core.model import limits, references
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.parsing import parse, task_number
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import decode_replies, encode_tasks
from taskloom_core.store.wire.stored_names import SETTINGS_KEY
from taskloom_core.todos.private_lists import Space

HEADER = "taskloom"
_MEMORIES_A_PAGE = 50
_NOT_WHOLE = (
    "The export is not whole: it should start with a header, and its last line should count the lines before it."
)


def _task(raw: decode_replies.Raw) -> dict[str, Any]:
    task = decode_replies.task(raw).dump()
    del task["completed"]
    settings = raw[SETTINGS_KEY]
    settings["is_being_checked"] = "check_task" in settings and "counts" not in settings
    settings["is_lease_paused"] = "lease" in settings and "questions" in settings
    if counters := {name: settings[name] for name in Counters.model_fields if settings.get(name)}:
        task["counters"] = counters
    if "signals" in raw:
        signals = (SignalRecord.model_validate(one | {"payload": from_json(one["payload"])}) for one in raw["signals"])
        task["signals"] = [signal.model_dump(mode="json") for signal in signals]
    if "fingerprint" in raw:
        task["fingerprint"] = raw["fingerprint"]
    return task


def _records(engine: Engine, capture: Capture) -> Iterator[tuple[str, object]]:
    last_memory = engine.read("memory_ids", {"limit": 0})["last_id"]
    yield HEADER, Header(format=FORMAT, workspace=engine.workspace, last_task=capture.last_id, last_memory=last_memory)
    # A check that is under way starts again where the export is restored.
    yield from (("task", _task(raw)) for raw in capture.tasks() if "checks" not in raw[SETTINGS_KEY])
    yield from (("schedule", schedule) for schedule in schedule_transfer.exported(engine))
    cursor = None
    while True:
        found, cursor = Memories(engine).page(limit=_MEMORIES_A_PAGE, cursor=cursor)
        yield from (("memory", memory.model_dump(exclude_none=True)) for memory in found)
        if not cursor:
            break
    for space in Space.every(engine):
        outline = space.read()
        record = SpaceRecord(
            user=space.user, kind=space.kind, last_number=outline.last_number, focus=outline.focus, items=[*outline]
        )
        yield "space", record.model_dump(exclude_defaults=True)


def export(engine: Engine, warn: Callable[[str], None] | None = None) -> Iterator[str]:
    capture, count = Capture(engine), 0
    if warn and not capture.is_one_moment:
        warn(
            "Tasks kept changing faster than they could be read, so the export is not of one moment. "
            "It can be imported, and some work may then be done again."
        )
    for count, (kind, record) in enumerate(_records(engine, capture), 1):  # noqa: B007
        yield encode_tasks.as_text({kind: record})
    yield encode_tasks.as_text({"end": {"lines": count}})


def _from_first_format(task: TaskRecord) -> TaskRecord:
    """Format 1 named a task's sources apart from its params, and wrote out the default number of attempts."""
    if config := task.execution_config:
        if config.max_attempts == limits.DEFAULT_ATTEMPTS:
            config.max_attempts = None
        if task.sources:
            sources: dict[str, int | str] = {name: task_number(source) for name, source in task.sources.items()}
            try:
                placed = references.decode(config.params, sources, task.id)
            except KeyError as error:
                raise InvalidInputError(f"params refer to {error}, which is not among its sources.") from None
            config.params, task.sources = references.replace(config.params, placed, lambda reference: reference), {}
    return task


def _header(value: Any) -> Header:
    if isinstance(value, dict) and str(value.get("format")) not in ("1", str(FORMAT)):
        raise InvalidInputError(
            f"It is in export format {value.get('format')}, and this Taskloom reads up to format {FORMAT}."
        )
    return parse(Header, value)


class Export(Cargo):
    """An export that has been read. Its lines are on disk, and each is parsed again when it is needed."""

    header: Header

    def __init__(self, header: Header) -> None:
        super().__init__("Taskloom", header=header)
        self._shelf = Shelf()
        self._entries: dict[int, Entry] = {}
        self._memories: list[MemoryEntry] = []
        self._spaces: list[int] = []
        self._schedules: list[int] = []

    def _parse_task(self, value: Any) -> TaskRecord:
        task = parse(TaskRecord, value)
        return _from_first_format(task) if self.header.format == 1 else references.read_in(task)

    def add(self, kind: str, value: Any, line: str) -> None:
        key = self._shelf.put(line.encode())
        if kind == "task":
            entry = Entry.of(self._parse_task(value), key)
            entry.title = entry.title[:LABEL]
            # Format 1 does not tell a claim from a task that was started by hand.
            entry.is_held |= self.header.format == 1 and entry.subtask_count is None
            if self._entries.setdefault(int(task_number(entry.id)), entry) is not entry:
                raise InvalidInputError("The export has two tasks with the same id.")
        elif kind == "memory":
            memory = parse(Memory, value)
            self._memories.append(MemoryEntry(key, memory.id, memory.metadata.created_at))
        elif kind == "space":
            self._spaces.append(key)
            parse(SpaceRecord, value)
        elif kind == "schedule":
            self._schedules.append(key)
            parse(ScheduleRecord, value)
        else:
            raise InvalidInputError(f'"{kind[:60]}" is not a kind of line that an export has here.')

    def entries(self) -> list[Entry]:
        mending = Mending([copy(self._entries[number]) for number in sorted(self._entries)], self.header.last_task)
        self.remarks, self.task_remarks = mending.dropped, mending.remarks
        return mending.kept

    def task(self, key: int) -> TaskRecord:
        return self._parse_task(from_json(self._shelf.get(key))["task"])

    def memory_entries(self) -> list[MemoryEntry]:
        return self._memories

    def memory(self, key: int) -> Memory:
        return parse(Memory, from_json(self._shelf.get(key))["memory"])

    def spaces(self) -> Iterator[SpaceRecord]:
        return (parse(SpaceRecord, from_json(self._shelf.get(key))["space"]) for key in self._spaces)

    def schedules(self) -> Iterator[ScheduleRecord]:
        for key in self._schedules:
            yield references.read_in(parse(ScheduleRecord, from_json(self._shelf.get(key))["schedule"]))


def read(lines: Iterable[str]) -> Export:
    cargo, count, end = None, 0, None
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        try:
            [(kind, value)] = from_json(text).items()
            if kind == "end":
                end = value
                continue
            count += 1
            if cargo:
                cargo.add(kind, value, text)
            elif kind == HEADER:
                cargo = Export(_header(value))
            else:
                raise InvalidInputError(_NOT_WHOLE)
        except (ValueError, AttributeError) as error:
            raise InvalidInputError(f"Line {number} is not one JSON object with one key: {error}.") from None
        except InvalidInputError as error:
            raise InvalidInputError(f"Line {number}: {error}") from None
    if end != {"lines": count} or not cargo:
        raise InvalidInputError(_NOT_WHOLE)
    return cargo
