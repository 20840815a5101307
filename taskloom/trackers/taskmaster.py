"""Task Master's tasks.json. Each tag becomes a group, and subtasks become children."""

from typing import Any

from orchestrator import limits
from orchestrator.transfer.records import Cargo
from taskloom.trackers.foreign import Builder, listed, objects, text

_SECTIONS = {"description": "", "details": "## Details\n\n", "testStrategy": "## Test strategy\n\n"}


def _add(
    builder: Builder, key: str, task: dict[str, Any], parent: str, dependencies: list[str], priority: object
) -> str:
    description = "\n\n".join(heading + text(task[name]) for name, heading in _SECTIONS.items() if text(task.get(name)))
    given = {"description": description, "priority": task.get("priority") or priority, "dependencies": dependencies}
    return builder.add(key, task.get("title"), task.get("status"), None, parent_id=parent, **given).id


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
        main = builder.add(tag, tag, "", None, group_id=tag[: limits.NAME], **about)
        main.subtask_count = len(part["tasks"])
        for task in objects(part["tasks"], f"tasks of {tag}"):
            needs = [f"{tag}/{text(other)}" for other in listed(task.get("dependencies"))]
            parent = _add(builder, f"{tag}/{text(task.get('id'))}", task, main.id, needs, None)
            subtasks = objects(task.get("subtasks"), f"subtasks of {parent}")
            siblings = {text(subtask.get("id")) for subtask in subtasks}
            for subtask in subtasks:
                # A bare number means a sibling if there is one, and otherwise a task.
                named = map(text, listed(subtask.get("dependencies")))
                needs = [
                    f"{parent}.{other.rpartition('.')[2]}" if other in siblings else f"{tag}/{other}" for other in named
                ]
                _add(
                    builder,
                    f"{parent}.{text(subtask.get('id')).rpartition('.')[2]}",
                    subtask,
                    parent,
                    needs,
                    task.get("priority"),
                )
    return builder.finish()
