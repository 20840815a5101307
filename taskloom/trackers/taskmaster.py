"""Task Master's tasks.json. Each tag becomes a group, and subtasks become children."""

from typing import Any

from taskloom.trackers.foreign import Builder
from taskloom.trackers.values import listed, objects, part, text
from taskloom_core.admin.transfer.records import Cargo, TaskRecord

_SECTIONS = {"description": "", "details": "## Details\n\n", "testStrategy": "## Test strategy\n\n"}


def _add_all(builder: Builder, tag: str, parent: TaskRecord, tasks: list[dict[str, Any]]) -> None:
    start = f"{parent.id}." if parent.parent_id else f"{tag}/"
    siblings = {text(task.get("id")) for task in tasks}
    for task in tasks:
        # A bare number means a sibling if there is one, and otherwise a top-level task.
        named = map(text, listed(task.pop("dependencies", None)))
        sections = {heading: text(task.pop(name, None)) for name, heading in _SECTIONS.items()}
        subtasks = task.pop("subtasks", None)
        added = builder.add(
            start + text(task.pop("id", None)).rpartition(".")[2],
            task.pop("title", None),
            task.pop("status", None),
            description="\n\n".join(heading + words for heading, words in sections.items() if words),
            priority=task.pop("priority", None) or parent.priority,
            dependencies=[
                start + other.rpartition(".")[2] if other in siblings else f"{tag}/{other}" for other in named
            ],
            parent_id=parent.id,
            created_at=parent.created_at,  # the tag's, since a task has none
            rest=task,
            notes=[],
        )
        _add_all(builder, tag, added, objects(subtasks, f"subtasks of {added.id}"))


def _has_tasks(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("tasks"), list)


def read(data: Any) -> Cargo | None:
    if _has_tasks(data):  # from before there were tags, though some may have been added beside it
        data = {"master": data} | {
            tag: data.pop(tag) for tag in list(data) if tag != "master" and _has_tasks(data[tag])
        }
    if not isinstance(data, dict) or not (tags := [tag for tag in data if _has_tasks(data[tag])]):
        return None
    builder = Builder(Cargo("Task Master"))
    for tag in tags:
        content = data.pop(tag)
        tasks, metadata = objects(content.pop("tasks"), f"tasks of {tag}"), part(content, "metadata")
        about = {"description": text(metadata.pop("description", None)), "created_at": metadata.pop("created", None)}
        _add_all(builder, tag, builder.add_main(tag, tag, content, **about), tasks)
    return builder.finish(data)
