"""Handlers for plan.yaml: a map over a tree that is only known at run time, and its reduce."""

from pathlib import Path
from typing import Any

from taskloom import Subtasks, handler


@handler
def count_directory(path: Path) -> Subtasks:
    """Become a container, with a subtask for each Python file and each directory in `path`."""
    return Subtasks(
        {
            "title": f"Count {entry}",
            "executionConfig": {
                "handler": "count_directory" if entry.is_dir() else "count_file",
                "params": {"path": entry},
            },
        }
        for entry in sorted(path.iterdir())
        if entry.suffix == ".py" or (entry.is_dir() and not entry.name.startswith((".", "__")))
    )


@handler
def count_file(path: Path) -> int:
    return len(path.read_bytes().splitlines())


@handler
def total(counts: list[Any]) -> int:
    """A container's result is the list of its subtasks' results, so these are nested as the directories are."""
    return sum(total(count) if isinstance(count, list) else count for count in counts)
