"""Memories' ids, and reading them as the engine stores them."""

import re
from collections.abc import Iterable
from typing import Any

from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.memories import Memory
from taskloom_core.store.engine import Runnable
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps


def memory_number(memory_id: object) -> str:
    if not (found := re.fullmatch(r"\s*[mM]?0*([1-9][0-9]{0,13})\s*", str(memory_id))):
        raise InvalidInputError(f"{str(memory_id)[:60]!r} is not a memory's id. Those look like m7.")
    return found[1]


def memory_from(raw: dict[str, Any]) -> Memory:
    return Memory.model_validate(raw | {"id": f"m{raw['id']}", "metadata": raw | {"tags": list(raw["tags"])}})


@Runnable
def fetch(
    store: Store, numbers: Iterable[str], most: int | None = None
) -> Steps[list[tuple[str, dict[str, Any] | None]]]:
    """Each number with its memory, or None if that is gone. With `most`, only just over that many bytes of content."""
    wanted, raws = list(numbers), list[Any]()
    while rest := wanted[len(raws) : len(raws) + limits.PAGE]:
        raws += yield from store.read("memories" if most is None else "memory_beginnings", {"ids": rest, "most": most})
    return [(number, raw or None) for number, raw in zip(wanted, raws, strict=True)]
