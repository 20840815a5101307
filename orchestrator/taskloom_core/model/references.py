"""References in params to other tasks' results: in Python, in documents and as they are stored.

In Python a reference is a `ResultOf`, and everything else is data. In a document, such as a tool's arguments or a
plan file, it is `{"fromTask": ..., "path": ...}`, and `{"literal": ...}` protects data that looks like one. Stored
params hold only data, with null where a result will go. Those places are listed beside them, as the task's sources.
"""

import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from pydantic_core import from_json, to_jsonable_python

from taskloom_core.model import json_values
from taskloom_core.model.errors import InvalidInputError

Document = TypeVar("Document")
Location = tuple[str | int, ...]
# [target, path, location]. A target is a stored task's number as text, or a distance from this task in its plan.
Source = list[Any]

# Stands for a reference while params are serialised. It is random, so no data can imitate it.
_MARK = secrets.token_hex(16)
_AS_DATA = 'If it is only data, wrap it as {"literal": ...}'


class ResultOf:
    """Put this anywhere in params, and it is replaced by a task's result when the attempt starts.

    `task` is a subtask's key or index, or a stored task's id, and becomes a dependency. `path` picks out a part:
    keys and list indexes, with dots between.
    """

    __slots__ = ("path", "task")

    def __init__(self, task: str | int, path: str | int | None = None) -> None:
        if type(task) not in (str, int) or type(path or "") not in (str, int):
            raise InvalidInputError('ResultOf takes a key, an index or a task id, and a path such as "files.0".')
        self.task, self.path = task, path

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ResultOf) and (self.task, self.path) == (other.task, other.path)

    def __hash__(self) -> int:
        return hash((self.task, self.path))

    def __repr__(self) -> str:
        return f"ResultOf({self.task!r})" if self.path is None else f"ResultOf({self.task!r}, {self.path!r})"


class DocumentReference(ResultOf):
    """One that a document gave. It may be text that was pasted in, so it can't reach outside its plan by itself."""

    __slots__ = ()


class InputOf:
    """Put this anywhere in a plan's params, and it is replaced by that input's value when the plan is submitted."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"InputOf({self.name!r})"


def unlisted(task_id: str) -> str:
    return f'params refer to the result of {task_id}. To use it, also list "{task_id}" in dependencies. {_AS_DATA}.'


def _is_special(value: object) -> bool:
    return isinstance(value, dict) and ("fromTask" in value or value.keys() in ({"literal"}, {"fromInput"}))


def from_document(value: Any, location: Location, inputs: Collection[str] = ()) -> Any:
    """A document's params as Python has them."""
    if isinstance(value, list):
        return [from_document(item, (*location, index), inputs) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if not _is_special(value):
        return {name: from_document(item, (*location, name), inputs) for name, item in value.items()}
    where = ".".join(str(part)[:60] for part in location)
    if "fromTask" not in value and "literal" in value:
        return value["literal"]
    if "fromTask" not in value:
        if isinstance(name := value["fromInput"], str) and name in inputs:
            return InputOf(name)
        declared = f"the plan's are {', '.join(inputs)}" if inputs else "there are none"
        raise InvalidInputError(f"{where} asks for an input, and {declared}. {_AS_DATA}.")
    if value.keys() <= {"fromTask", "path"}:
        with suppress(InvalidInputError):
            return DocumentReference(value["fromTask"], value.get("path"))
    raise InvalidInputError(
        f'{where} should be {{"fromTask": key, index or id, "path": "a.0.b"}} and no more. {_AS_DATA}.'
    )


def with_params(document: object) -> Iterator[tuple[str, Any]]:
    """Each config and check that has params in a plan, task or edit, and where it is."""
    subtasks = ((f"subtasks[{index}].", task) for index, task in enumerate(getattr(document, "subtasks", ())))
    for where, task in (("", document), ("mainTask.", getattr(document, "main_task", None)), *subtasks):
        if (config := getattr(task, "execution_config", None)) and config.params:
            yield f"{where}executionConfig.params", config
        if (check := getattr(task, "check", None)) and check.params:
            yield f"{where}check.params", check


def read_in(document: Document) -> Document:
    """Read the references in a parsed plan, task, edit or schedule that came as a document. It is changed in place."""
    inner = getattr(document, "plan", document)
    for where, holder in with_params(inner):
        holder.params = from_document(holder.params, (where,), getattr(inner, "inputs", None) or ())
    return document


class _Marker(list[ResultOf]):
    """Collects the references that a serialiser meets, and leaves a mark in the place of each."""

    allows_inputs = False

    def __call__(self, value: object) -> dict[str, Any]:
        if isinstance(value, InputOf):
            if not self.allows_inputs:
                raise ValueError(f'"{value.name}" is not an input of a plan')
            return {_MARK: value.name}
        if not isinstance(value, ResultOf):
            raise ValueError(f"Unable to serialize unknown type: {type(value)}")
        self.append(value)
        return {_MARK: len(self) - 1}


def to_document(params: Any, *, protect_data: bool = True) -> Any:
    """The opposite of `from_document`."""
    found = _Marker()
    found.allows_inputs = True

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(convert, value)]
        if not isinstance(value, dict):
            return value
        if isinstance(value.get(_MARK), str):
            return {"fromInput": value[_MARK]}
        if _MARK in value:
            reference = found[value[_MARK]]
            return {"fromTask": reference.task} | ({} if reference.path is None else {"path": reference.path})
        if protect_data and _is_special(value):
            return {"literal": value}
        return {name: convert(item) for name, item in value.items()}

    return convert(to_jsonable_python(params, fallback=found))


def _dicts(value: Any, location: Location = ()) -> Iterator[tuple[Location, dict[str, Any]]]:
    if isinstance(value, dict):
        yield location, value
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _dicts(item, (*location, name))


def _put(params: Any, location: Location, value: Any) -> Any:
    """Changes `params` in place, unless the location is the whole of them. Returns the new whole."""
    if not location:
        return value
    holder = params
    for part in location[:-1]:
        holder = holder[part]
    holder[location[-1]] = value
    return params


def encode(params: Any) -> tuple[str, list[tuple[Location, ResultOf]]]:
    """Params as the JSON that is stored, and the references that were in them."""
    found = _Marker()
    text = json_values.encode(params, "params", found)
    json_values.refuse_secrets(params, text)
    if not found:
        return text, []
    data = from_json(text)
    inner = list(_dicts(data))
    placed = [(location, found[value[_MARK]]) for location, value in inner if _MARK in value]
    for outer in (location for location, value in inner if _is_special(value)):
        if any(location[: len(outer)] == outer for location, _ in placed):  # no document could say that
            raise InvalidInputError("A ResultOf can't be inside a dict whose key is fromTask, fromInput or literal.")
    for location, _ in placed:
        data = _put(data, location, None)
    return json_values.encode(data, "params"), placed


def decode(params: Any, sources: list[Source] | dict[str, int | str], task_id: str) -> list[tuple[Location, ResultOf]]:
    """The references of a stored task, each naming a task by its id."""

    def reference(target: int | str, path: str | int | None) -> ResultOf:
        return ResultOf(f"t{target if isinstance(target, str) else int(task_id[1:]) + target}", path)

    if isinstance(sources, list):
        return [(tuple(location), reference(target, path)) for target, path, location in sources]
    # Format 1 left each reference in the params, and mapped its name to its target.
    return [
        (location, reference(sources[str(value["fromTask"])], value.get("path")))
        for location, value in _dicts(params)
        if "fromTask" in value
    ]


def replace(params: Any, placed: list[tuple[Location, ResultOf]], value_of: Callable[[ResultOf], Any]) -> Any:
    """Put a value in the place of each reference. Results are never searched for more references."""
    for location, value in [(location, value_of(reference)) for location, reference in placed]:
        params = _put(params, location, value)
    return params


def _kind(value: object) -> str:
    """Only an error's first line is logged, so whatever a result holds goes on the next."""
    if isinstance(value, dict):
        return f"an object.\nIts keys are {', '.join(list(value)[:20])}" if value else "an empty object"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return f"{'text' if isinstance(value, str) else 'a single value'}.\nThat is {repr(value)[:80]}"


def steps(reference: ResultOf) -> list[str]:
    """The keys and indexes in a reference's path."""
    return [] if reference.path in (None, "") else str(reference.path).split(".")


class ChildResults(list[Any]):
    """A container's result. Any path through a child that has no result gives null, as one to the child itself does."""


def follow(value: Any, reference: ResultOf) -> Any:
    """The part of a result that a reference asks for."""
    path = reference.path
    for part in steps(reference):
        if isinstance(value, str):  # agents and tools often give JSON as text
            with suppress(ValueError):
                value = from_json(value)
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            if value[int(part)] is None and isinstance(value, ChildResults):
                return None
            value = value[int(part)]
        else:
            raise InvalidInputError(
                f'The path "{path}" is not in the result of {reference.task}: there is no "{part}" in {_kind(value)}.'
            )
    return value
