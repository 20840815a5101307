"""MemTask's data folder, with a JSON file for each task, memory and context."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator import InvalidInputError, limits
from orchestrator.memory.store import Memory
from orchestrator.parsing import parse
from orchestrator.settings import read_text
from orchestrator.transfer.records import Cargo
from taskloom.trackers.foreign import Builder, decode, instant, listed, objects, tags, text

_FOLDERS = ("tasks", "memories", "contexts")


def _files(folder: Path | None) -> Iterator[tuple[Path, dict[str, Any]]]:
    paths = (
        [path for path in folder.iterdir() if path.suffix.lower() == ".json" and path.name[0] != "."] if folder else []
    )
    for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
        yield from (
            (path, item) for item in objects(decode(read_text(path, limits.PLAN_BYTES), path), f"items in {path}")
        )


def _memory(path: Path, item: dict[str, Any], more_tags: list[str]) -> Memory:
    metadata = item["metadata"] if isinstance(item.get("metadata"), dict) else item
    created = instant(metadata.get("created_at")) or datetime.now(UTC)
    times = {"created_at": created, "updated_at": instant(metadata.get("updated_at")) or created}
    given = {
        "id": text(item.get("id")) or path.stem,
        "content": item.get("content") or item.get("summary"),
        "summary": item.get("summary"),
    }
    try:
        return parse(Memory, given | {"metadata": times | {"tags": tags(metadata.get("tags")) + more_tags}})
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def read(directory: Path) -> Cargo:
    folders = {
        path.name.lower(): path for path in directory.iterdir() if path.name.lower() in _FOLDERS and path.is_dir()
    }
    if not folders:
        raise InvalidInputError("A folder should be MemTask's data, with tasks, memories or contexts in it.")
    builder = Builder(cargo := Cargo("MemTask"))
    for name, more_tags in (("memories", []), ("contexts", ["context"])):
        for path, item in _files(folders.get(name)):
            cargo.memories.append(_memory(path, item, more_tags))
    known: set[str] = set()
    for memory in cargo.memories:
        while memory.id in known:
            memory.id += "#"
        known.add(memory.id)
    for path, item in _files(folders.get("tasks")):
        task = builder.add(
            text(item.get("id")) or path.stem,
            item.get("title"),
            item.get("status"),
            [*map(text, listed(item.get("progress_notes")))],
            description=text(item.get("description")),
            priority=item.get("priority"),
            tags=tags(item.get("tags")),
            due_date=item.get("due_date"),
            created_at=item.get("created_at"),
            completed_at=item.get("updated_at"),
            dependencies=[*map(text, listed(item.get("depends_on")))],
            linked_memories=tags(item.get("linked_memories")),
        )
        cargo.remarks += [
            f"{task.label} links to the memory {link}, which is not there."
            for link in task.linked_memories
            if link not in known
        ]
    return builder.finish()
