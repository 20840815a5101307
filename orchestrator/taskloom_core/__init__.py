"""Task graphs in Redis: the model, the Lua engine and the typed client."""

from orchestrator.client import Orchestrator
from orchestrator.errors import (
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
from orchestrator.inputs import ExecutionConfig, MainTask, Plan, Subtask
from orchestrator.models import Claim, Group, Status, Task
from orchestrator.references import ResultOf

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
