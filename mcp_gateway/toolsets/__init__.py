"""The toolsets, one file each. Only those that are asked for are imported."""

from importlib import import_module
from typing import TYPE_CHECKING

from orchestrator import InvalidInputError
from orchestrator.parsing import nearest

if TYPE_CHECKING:
    from mcp_gateway.toolset import Toolset

NAMES = ["tasks", "simple", "checklist", "focus", "memory"]


def load(listed: str) -> "list[Toolset]":
    """The toolsets in a list with commas, or `all`."""
    names = [name.strip().lower() for name in listed.split(",")]
    for name in names:
        if name not in (*NAMES, "all"):
            raise InvalidInputError(f'There is no toolset "{name}". {nearest(name, NAMES)}')
    return [getattr(import_module(f"{__name__}.{name}"), name) for name in NAMES if name in names or "all" in names]
