"""A handler as the worker sees it, whatever its kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator import fields
from workers.context import TaskContext


@dataclass(frozen=True)
class Runnable:
    name: str
    kind: Literal["function", "command", "mcp"]
    description: str | None
    parameters: dict[str, Any]  # JSON Schema
    call: Callable[[dict[str, Any], TaskContext], Any]
    is_async: bool
    timeout: float | None = None  # for tasks that set none
    max_attempts: int | None = None  # likewise

    def describe(self) -> str:
        return fields.as_text({"kind": self.kind, "description": self.description, "parameters": self.parameters})
