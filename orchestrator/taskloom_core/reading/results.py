"""Reads results: a container's, which is the list of its children's, and those that params refer to."""

from collections.abc import Container, Iterable
from typing import Any

from pydantic_core import from_json

from taskloom_core.model import references
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps

DONE = ("completed", "verifying")
_A_CALL = 500


def of(
    store: Store, numbers: Iterable[str], states: Container[str] = DONE, as_list: type[list[Any]] = list
) -> Steps[dict[str, Any]]:
    """The results of those of the tasks whose work is done, by task number."""
    wanted, results, start = list(numbers), {}, 0
    while start < len(wanted):
        found = yield from store.read("results", {"ids": wanted[start : start + _A_CALL]})
        for number, raw in zip(wanted[start : start + len(found)], found, strict=True):
            if not raw or raw["state"] not in states:
                continue
            if "children" in raw:
                children = raw["children"].split()
                inner = yield from of(store, children, as_list=as_list)
                results[number] = as_list(map(inner.get, children))
            else:
                results[number] = from_json(raw.get("result", "null"))
        start += len(found)
    return results


def unavailable(reference: references.ResultOf) -> InvalidInputError:
    return InvalidInputError(f"params refer to {reference.task}, which was deleted or has not completed.")


def fill_params(store: Store, task_id: str, params: Any, sources: Any) -> Steps[Any]:
    """A task's stored params, with results in the places that its `sources` list."""
    placed = references.decode(params, sources, task_id)
    numbers = list({str(reference.task)[1:] for _, reference in placed})
    results = yield from of(store, numbers, ["completed"], references.ChildResults)
    # Whatever its path, a reference to a task that ended without a result gives null.
    ended = yield from _existing(
        store, [number for number in numbers if number not in results and f"t{number}" != task_id]
    )

    def value_of(reference: references.ResultOf) -> Any:
        if (number := str(reference.task)[1:]) in results:
            return references.follow(results[number], reference)
        if number not in ended:
            raise unavailable(reference)
        return None

    return references.replace(params, placed, value_of)


def _existing(store: Store, numbers: list[str]) -> Steps[set[str]]:
    found = set[str]()
    for start in range(0, len(numbers), _A_CALL):
        cards = yield from store.read("cards", {"ids": numbers[start : start + _A_CALL]})
        found.update(card["id"] for card in cards)
    return found


def errors(store: Store, numbers: list[str]) -> Steps[dict[str, str]]:
    """The errors of those of the tasks that have failed, and of the failed tasks in them, by task number."""
    found: dict[str, str] = {}
    start = 0
    while start < len(numbers):
        raws = yield from store.read("errors", {"ids": numbers[start : start + _A_CALL]})
        for number, raw in zip(numbers[start : start + len(raws)], raws, strict=True):
            inner = (yield from errors(store, raw["children"].split())) if "children" in raw else {}
            if raw.get("failed"):
                first = next((f"t{child} failed: {error}" for child, error in inner.items()), "It failed.")
                found[number] = raw.get("error", first)
            found |= inner
        start += len(raws)
    return found
