"""Task graphs in Redis: the model, the Lua engine and the typed client."""

from taskloom_core.client import Orchestrator
from taskloom_core.model.errors import (
    BlockedError,
    ConflictError,
    CycleError,
    InvalidInputError,
    NotFoundError,
    StaleClaimError,
    StoreError,
    TaskloomError,
    UnavailableError,
)
from taskloom_core.model.inputs import ExecutionConfig, MainTask, Plan, Subtask
from taskloom_core.model.outputs import Claim, Group, Status, Task
from taskloom_core.model.references import ResultOf

__all__ = [
    "BlockedError",
    "Claim",
    "ConflictError",
    "CycleError",
    "ExecutionConfig",
    "Group",
    "InvalidInputError",
    "MainTask",
    "NotFoundError",
    "Orchestrator",
    "Plan",
    "ResultOf",
    "StaleClaimError",
    "Status",
    "StoreError",
    "Subtask",
    "Task",
    "TaskloomError",
    "UnavailableError",
]
