"""MemTask's data folder, with a JSON file for each task, memory and context."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from taskloom.trackers.foreign import Builder
from taskloom.trackers.values import decode, instant, listed, objects, part, tags, text
from taskloom_core import InvalidInputError
from taskloom_core.admin.transfer.records import Cargo
from taskloom_core.model import limits
from taskloom_core.projects.settings import read_text

_FOLDERS = ("tasks", "memories", "contexts")


def _visible(folder: Path | None) -> list[Path]:
    paths = [path for path in folder.iterdir() if path.name[0] != "."] if folder else []
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def _items(folder: Path | None, unread: list[Path]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each item in a folder's JSON files, with its id. Other files are added to `unread`."""
    for path in _visible(folder):
        if path.suffix.lower() != ".json":
            unread.append(path)
            continue
        for item in objects(decode(read_text(path, limits.PLAN_BYTES), path), f"items in {path}"):
            yield text(item.pop("id", None)) or path.stem, item


def _add_memory(builder: Builder, key: str, item: dict[str, Any], more_tags: list[str]) -> None:
    metadata = part(item, "metadata") or item
    created, updated = (
        instant(metadata.pop(name)) if instant(metadata.get(name)) else None for name in ("created_at", "updated_at")
    )
    summary, content = text(item.pop("summary", None)), item.pop("content", None)
    # Space around a memory's text may be indentation.
    content = content.encode(errors="replace").decode() if isinstance(content, str) else text(content)
    all_tags = tags(more_tags + listed(metadata.pop("tags", None)))
    builder.add_memory(key, content or summary, item, summary, all_tags, created, updated)


def _add_task(builder: Builder, key: str, item: dict[str, Any], memory_ids: set[str]) -> None:
    status, links = item.pop("status", None), tags(item.pop("linked_memories", None))
    is_done = builder.state(status, None) == "completed"
    updated = item.pop("updated_at", None) if is_done or item.get("updated_at") == item.get("created_at") else None
    missing = item["linked memories that were missing"] = [link for link in links if link not in memory_ids]
    task = builder.add(
        key,
        item.pop("title", None),
        status,
        notes=[*map(text, listed(item.pop("progress_notes", None)))],
        description=text(item.pop("description", None)),
        priority=item.pop("priority", None),
        tags=tags(item.pop("tags", None)),
        due_date=item.pop("due_date", None),
        created_at=item.pop("created_at", None),
        completed_at=updated if is_done else None,
        dependencies=[*map(text, listed(item.pop("depends_on", None)))],
        linked_memories=[link for link in links if link in memory_ids],
        rest=item,
    )
    builder.cargo.task_remarks[task.id] += [
        f"{task.label} links to the memory {link}, which is not there." for link in missing
    ]


def read(directory: Path) -> Cargo:
    paths = _visible(directory)
    folders = {path.name.lower(): path for path in paths if path.name.lower() in _FOLDERS and path.is_dir()}
    if not folders:
        raise InvalidInputError("A folder should be MemTask's data, with tasks, memories or contexts in it.")
    builder, unread = Builder(cargo := Cargo("MemTask")), [path for path in paths if path not in folders.values()]
    for name, more_tags in (("memories", []), ("contexts", ["context"])):
        for key, item in _items(folders.get(name), unread):
            _add_memory(builder, key, item, more_tags)
    memory_ids = {memory.id for memory in cargo.memories}
    for key, item in _items(folders.get("tasks"), unread):
        _add_task(builder, key, item, memory_ids)
    cargo.remarks += [f"{path} was not read: it is not a task, a memory or a context." for path in unread]
    return builder.finish({})
