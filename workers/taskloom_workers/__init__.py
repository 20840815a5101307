"""RQ workers, and what handlers are written with."""

from workers.context import TaskContext
from workers.functions import handler
from workers.outcomes import PermanentError, RetryAfter, Subtasks

__all__ = ["PermanentError", "RetryAfter", "Subtasks", "TaskContext", "handler"]
