"""The ways that a handler can end, besides returning a result or raising anything else."""

from collections.abc import Iterable, Mapping
from typing import Any

from taskloom_core import Subtask, TaskloomError
from taskloom_core.model import limits


class HandlerError(TaskloomError):
    """An attempt failed for a reason that its message gives in full, so no traceback is kept."""


class PermanentError(HandlerError):
    """Raise this to fail the task with no more attempts."""


class ReportedFailureError(HandlerError):
    """A program or a tool ran and said that it failed. It may have had its effect, so by default it is not repeated."""


class RetryAfter(HandlerError):  # noqa: N818
    """Raise this to fail the attempt and have the next one after `seconds`, if the task has any left."""

    def __init__(self, seconds: float, reason: str | None = None) -> None:
        if not 0 <= seconds <= limits.SECONDS:
            raise ValueError(f"RetryAfter takes from 0 to {limits.SECONDS} seconds, not {seconds}")
        super().__init__(reason or f"Asked to be retried after {seconds:g} s.")
        self.seconds = float(seconds)


class Skip(HandlerError):  # noqa: N818
    """Raise this to end the task as skipped. What follows it goes on, with null for its result."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)


class Subtasks:
    """Return this to make the task a container of these subtasks. Its result is the list of theirs."""

    def __init__(self, subtasks: Iterable[Subtask | Mapping[str, Any]]) -> None:
        self.subtasks = list(subtasks)
