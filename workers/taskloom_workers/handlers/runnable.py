"""A handler as the worker sees it, whatever its kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from taskloom_core.projects.places import directory_entry
from taskloom_core.store.wire import encode_tasks
from taskloom_workers.runtime.context import TaskContext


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
    directory: str | None = None  # in which it runs, if on this machine
    takes_context: bool = False
    needs_process: bool = False
    file: str | None = None  # that defines it, if it is a function

    def describe(self) -> str:
        about = {"kind": self.kind, "description": self.description, "parameters": self.parameters}
        return encode_tasks.as_text(about | {"directory": self.directory and directory_entry(self.directory)[1]})
