"""Our own export: JSON Lines, each {"KIND": {...}}. A header comes first and a count last, so a cut file is noticed."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json

from orchestrator import fields, limits, references, views
from orchestrator.engine import Engine
from orchestrator.errors import InvalidInputError
from orchestrator.memory.store import Memories, Memory
from orchestrator.outlines import Space
from orchestrator.parsing import parse, task_number
from orchestrator.transfer.records import FORMAT, Cargo, Counters, Header, SpaceRecord, TaskRecord

HEADER = "taskloom"
_MODELS: dict[str, type[BaseModel]] = {HEADER: Header, "task": TaskRecord, "memory": Memory, "space": SpaceRecord}


def _task(raw: views.Raw) -> dict[str, Any]:
    task = views.task(raw).dump()
    del task["completed"]
    task["executionStatus"].pop("leaseExpiresAt", None)
    if counters := {name: raw["more"][name] for name in Counters.model_fields if name in raw["more"]}:
        task["counters"] = counters
    return task


def _records(engine: Engine) -> Iterator[tuple[str, object]]:
    page, memories = engine.read("export", {}), Memories(engine)
    last_memory = engine.read("memory_ids", {"limit": 0})["last_id"]
    yield HEADER, Header(format=FORMAT, workspace=engine.workspace, last_task=page["last_id"], last_memory=last_memory)
    while True:
        yield from (("task", _task(raw)) for raw in page["tasks"])
        if page["before"] <= 1:
            break
        page = engine.read("export", {"before": page["before"]})
    cursor = None
    while True:
        found, cursor = memories.page(limit=limits.PAGE, cursor=cursor)
        yield from (("memory", memory.model_dump(exclude_none=True)) for memory in found)
        if not cursor:
            break
    for space in Space.every(engine):
        outline = space.read()
        record = SpaceRecord(
            user=space.user, kind=space.kind, last_number=outline.last_number, focus=outline.focus, items=[*outline]
        )
        yield "space", record.model_dump(exclude_defaults=True)


def export(engine: Engine) -> Iterator[str]:
    count = 0
    for count, (kind, record) in enumerate(_records(engine), 1):  # noqa: B007
        yield fields.as_text({kind: record})
    yield fields.as_text({"end": {"lines": count}})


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


def _add(cargo: Cargo, kind: str, value: Any) -> None:
    if kind == HEADER and isinstance(value, dict) and str(value.get("format")) not in ("1", str(FORMAT)):
        raise InvalidInputError(
            f"It is in export format {value.get('format')}, and this Taskloom reads up to format {FORMAT}."
        )
    if kind not in _MODELS:
        raise InvalidInputError(f'"{kind[:60]}" is not a kind of line in an export.')
    record = parse(_MODELS[kind], value)
    if isinstance(record, Header):
        cargo.header = record
    elif isinstance(record, TaskRecord):
        is_first_format = cargo.header and cargo.header.format == 1
        cargo.tasks.append(_from_first_format(record) if is_first_format else references.read_in(record))
    elif isinstance(record, Memory):
        cargo.memories.append(record)
    elif isinstance(record, SpaceRecord):
        cargo.spaces.append(record)


def read(lines: Iterable[str]) -> Cargo:
    cargo, count, end = Cargo("Taskloom"), 0, None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            [(kind, value)] = from_json(line).items()
            if kind == "end":
                end = value
            else:
                _add(cargo, kind, value)
                count += 1
        except (ValueError, AttributeError) as error:
            raise InvalidInputError(f"Line {number} is not one JSON object with one key: {error}.") from None
        except InvalidInputError as error:
            raise InvalidInputError(f"Line {number}: {error}") from None
    if end != {"lines": count} or not cargo.header:
        raise InvalidInputError("The export is not whole: its last line should count the lines before it.")
    if len({task.id for task in cargo.tasks}) < len(cargo.tasks):
        raise InvalidInputError("The export has two tasks with the same id.")
    cargo.tasks.reverse()
    return cargo
