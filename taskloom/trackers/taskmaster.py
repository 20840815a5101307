"""Task Master's tasks.json. Each tag becomes a group, and subtasks become children."""

from typing import Any

from orchestrator.transfer.records import Cargo, TaskRecord
from taskloom.trackers.foreign import Builder, listed, objects, text

_SECTIONS = {"description": "", "details": "## Details\n\n", "testStrategy": "## Test strategy\n\n"}


def _add_all(builder: Builder, tag: str, parent: TaskRecord, tasks: list[dict[str, Any]]) -> None:
    start = f"{parent.id}." if parent.parent_id else f"{tag}/"
    siblings = {text(task.get("id")) for task in tasks}
    for task in tasks:
        # A bare number means a sibling if there is one, and otherwise a top-level task.
        named = map(text, listed(task.get("dependencies")))
        added = builder.add(
            start + text(task.get("id")).rpartition(".")[2],
            task.get("title"),
            task.get("status"),
            description="\n\n".join(
                heading + text(task[name]) for name, heading in _SECTIONS.items() if text(task.get(name))
            ),
            priority=task.get("priority") or parent.priority,
            dependencies=[
                start + other.rpartition(".")[2] if other in siblings else f"{tag}/{other}" for other in named
            ],
            parent_id=parent.id,
            created_at=parent.created_at,  # the tag's, which also tells one project's task 1 from another's
        )
        _add_all(builder, tag, added, objects(task.get("subtasks"), f"subtasks of {added.id}"))


def read(data: Any) -> Cargo | None:
    if isinstance(data, dict) and isinstance(data.get("tasks"), list):  # from before there were tags
        data = {"master": data}
    tagged = data.items() if isinstance(data, dict) else ()
    if not (
        tags := {tag: part for tag, part in tagged if isinstance(part, dict) and isinstance(part.get("tasks"), list)}
    ):
        return None
    builder = Builder(Cargo("Task Master"))
    for tag, part in tags.items():
        metadata = part["metadata"] if isinstance(part.get("metadata"), dict) else {}
        about = {"description": text(metadata.get("description")), "created_at": metadata.get("created")}
        _add_all(builder, tag, builder.add_main(tag, tag, **about), objects(part["tasks"], f"tasks of {tag}"))
    return builder.finish()
