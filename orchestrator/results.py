"""Reads results: a container's, which is the list of its children's, and those that params refer to."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from orchestrator import references
from orchestrator.engine import Engine
from orchestrator.errors import InvalidInputError

_A_CALL = 500


def of(engine: Engine, numbers: Iterable[str]) -> dict[str, Any]:
    """The results of those of the tasks whose work is done, by task number."""
    wanted, results, start = list(numbers), {}, 0
    while start < len(wanted):
        found = engine.read("results", {"ids": wanted[start : start + _A_CALL]})
        for number, raw in zip(wanted[start : start + len(found)], found, strict=True):
            if not raw or raw["state"] not in ("completed", "verifying"):
                continue
            if "children" in raw:
                children = raw["children"].split()
                inner = of(engine, children)
                results[number] = [inner.get(child) for child in children]
            else:
                results[number] = from_json(raw.get("result", "null"))
        start += len(found)
    return results


def fill_params(engine: Engine, task_id: str, params: Any, sources: dict[str, int | str]) -> Any:
    """`params` with results in place of references.

    A source is a stored task's number, or an offset from this task for one of the same plan.
    """
    own = int(task_id[1:])
    numbers = {name: source if isinstance(source, str) else str(own + source) for name, source in sources.items()}
    results = of(engine, set(numbers.values()))

    def result_of(name: str) -> Any:
        if numbers[name] not in results:
            raise InvalidInputError(f"params refer to t{numbers[name]}, which was deleted or has not completed.")
        return results[numbers[name]]

    return references.fill(params, result_of)
