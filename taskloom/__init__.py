"""Task orchestration for AI agents. These are the public names. Each is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskloom_core import (
        BlockedError,
        Check,
        Claim,
        ConflictError,
        CycleError,
        ExecutionConfig,
        Group,
        InputOf,
        InvalidInputError,
        MainTask,
        NotFoundError,
        Orchestrator,
        Plan,
        ResultOf,
        StaleClaimError,
        Status,
        StoreError,
        Subtask,
        Task,
        TaskloomError,
        UnavailableError,
        WaitFor,
    )
    from taskloom_workers import PermanentError, RetryAfter, Skip, Subtasks, TaskContext, handler

__all__ = [
    "BlockedError",
    "Check",
    "Claim",
    "ConflictError",
    "CycleError",
    "ExecutionConfig",
    "Group",
    "InputOf",
    "InvalidInputError",
    "MainTask",
    "NotFoundError",
    "Orchestrator",
    "PermanentError",
    "Plan",
    "ResultOf",
    "RetryAfter",
    "Skip",
    "StaleClaimError",
    "Status",
    "StoreError",
    "Subtask",
    "Subtasks",
    "Task",
    "TaskContext",
    "TaskloomError",
    "UnavailableError",
    "WaitFor",
    "handler",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("taskloom_core"), name, None) or getattr(import_module("taskloom_workers"), name)
