"""Finds tasks by the keys that their plans gave them: as GROUP/KEY, or by the key alone where the group is known."""

from collections.abc import Mapping, Sequence
from typing import Any

from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError, NotFoundError
from taskloom_core.model.inputs import Described, Subtask
from taskloom_core.model.parsing import loose_number, task_number
from taskloom_core.planning.drafts import Draft
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps

_ID_FIELDS = ("id", "todoId", "todo_id", "todoIds", "before", "dependencies")
_LONGEST = 3 * limits.NAME


def _find(store: Store, name: str, group: str | None = None, beside: str | None = None) -> Steps[str | None]:
    """`beside` is the number of any task of the group."""
    if len(name) > _LONGEST:
        return None
    if beside and (found := (yield from store.read("keys", {"names": [[beside, name]], "by_task": True}))[0]):
        return str(found)
    # A group's name may have a slash, and so may a key.
    names = [[group, name]] * bool(group) + [[name[:at], name[at + 1 :]] for at, char in enumerate(name) if char == "/"]
    return next(filter(None, (yield from store.read("keys", {"names": names}))), None) if names else None


def _is_key(name: object, group: str | None) -> bool:
    return isinstance(name, str) and bool(name) and not loose_number(name) and (bool(group) or "/" in name)


def number(store: Store, name: object, group: str | None = None) -> Steps[str]:
    """The number of the task that an id or a key means."""
    if not _is_key(name, group):
        return task_number(name)
    if not (found := (yield from _find(store, str(name), group))):
        where = f' in group "{group}"' if group else ""
        raise NotFoundError(f'There is no task with the key "{str(name)[:_LONGEST]}"{where}.')
    return found


def numbers(store: Store, names: Sequence[object], group: str | None = None) -> Steps[list[str]]:
    found = []
    for name in names:
        found.append(loose_number(name) or (yield from number(store, name, group)))
    return found


def _group_in(fields: Mapping[str, Any]) -> str | None:
    return group if isinstance(group := fields.get("groupId", fields.get("group_id")), str) else None


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def are_in(fields: object) -> bool:
    """Whether a call's unchecked arguments name any task by a key."""
    if not isinstance(fields, Mapping):
        return False
    names = (name for field in _ID_FIELDS if field in fields for name in _listed(fields[field]))
    return any(_is_key(name, _group_in(fields)) and not name.startswith("[") for name in names)


def replaced(store: Store, fields: Any) -> Steps[Any]:
    """The same arguments, with an id for each key."""
    if not are_in(fields):
        return fields
    group, fields = _group_in(fields), dict(fields)
    for field in (field for field in _ID_FIELDS if field in fields):
        if len(names := [*_listed(fields[field])]) > limits.STORED_DEPENDENCIES:
            continue  # which is then refused
        for place, name in enumerate(names):
            if _is_key(name, group):
                names[place] = f"t{(yield from number(store, name, group))}"
        fields[field] = names if isinstance(fields[field], list) else names[0]
    return fields


def draft(store: Store, subtasks: Sequence[Subtask], main: Described | None, parent: str | None = None) -> Steps[Draft]:
    """A draft whose subtasks may also name stored tasks by key."""
    first, stored = Draft(subtasks, main), {}
    for name, problem in first.unknown.items():
        if not (found := (yield from _find(store, name, beside=parent))):
            raise InvalidInputError(problem)
        stored[name] = found
    return Draft(subtasks, main, stored) if stored else first
