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
from taskloom_core.model.options import Check, WaitFor
from taskloom_core.model.outputs import Claim, Group, Status, Task
from taskloom_core.model.references import InputOf, ResultOf
from taskloom_core.store.engine import Engine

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
    "Plan",
    "ResultOf",
    "StaleClaimError",
    "Status",
    "StoreError",
    "Subtask",
    "Task",
    "TaskloomError",
    "UnavailableError",
    "WaitFor",
]


def _repair(engine: Engine) -> None:
    from taskloom_core.admin.repair import repair  # seldom needed, so no command waits for it to load

    repair(engine)


# An engine that finishes another version's operation must then repair the workspace, which a higher layer does.
Engine.repair = _repair
