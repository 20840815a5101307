"""The toolsets, one file each. Only those that are asked for are imported."""

from importlib import import_module
from typing import TYPE_CHECKING

from taskloom_core import InvalidInputError
from taskloom_core.model.parsing import nearest
from taskloom_mcp.limits import MAX_WAIT

if TYPE_CHECKING:
    from taskloom_mcp.tools.toolset import Toolset

NAMES = ["tasks", "simple", "checklist", "focus", "memory", "automation"]


def load(listed: str, max_wait: float = MAX_WAIT) -> "list[Toolset]":
    """The toolsets in a list with commas, or `all`. None of their calls waits for longer than `max_wait` seconds."""
    names = [name.strip().lower() for name in listed.split(",")]
    for name in names:
        if name not in (*NAMES, "all"):
            raise InvalidInputError(f'There is no toolset "{name}". {nearest(name, NAMES)}')
    chosen = [getattr(import_module(f"{__name__}.{name}"), name) for name in NAMES if name in names or "all" in names]
    return [toolset.waiting_at_most(max_wait) for toolset in chosen]
