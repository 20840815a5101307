"""RQ workers, and what handlers are written with."""

from taskloom_workers.handlers.functions import handler
from taskloom_workers.handlers.outcomes import PermanentError, RetryAfter, Skip, Subtasks
from taskloom_workers.runtime.context import TaskContext

__all__ = ["PermanentError", "RetryAfter", "Skip", "Subtasks", "TaskContext", "handler"]
