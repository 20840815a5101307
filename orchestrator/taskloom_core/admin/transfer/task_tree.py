"""Walks up and down the tree of parents and subtasks, for tasks in a file and stored ones alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from taskloom_core.admin.transfer.records import Entry

Children = dict[str | None, list[Entry]]


class _HasParent(Protocol):
    parent_id: str | None


Find = Callable[[str], _HasParent | None]


def by_parent(tasks: Iterable[Entry]) -> Children:
    children: Children = defaultdict(list)
    for task in tasks:
        children[task.parent_id].append(task)
    return children


def with_subtasks(
    tops: Iterable[Entry], children: Children, is_wanted: Callable[[Entry], bool] = lambda _: True
) -> list[Entry]:
    """The tasks and all that is under them, parents first. A subtask that is not wanted takes its own with it."""
    found = list(tops)
    for task in found:
        found += filter(is_wanted, children.get(task.id, ()))
    return found


def upwards(task_id: str | None, find: Find) -> Iterator[str]:
    """A task and its ancestors, as far as `find` knows them."""
    while task_id is not None and (task := find(task_id)):
        yield task_id
        task_id = task.parent_id


def is_nested(one: str, other: str, find: Find) -> bool:
    """Whether either task is the other or is inside it. Neither can then depend on the other."""
    return one in upwards(other, find) or other in upwards(one, find)
