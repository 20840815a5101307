"""One run of a handler, from its params to the report that the engine records."""

import asyncio
import inspect
import logging
import threading
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Protocol

from taskloom_core import InvalidInputError, StaleClaimError, TaskloomError
from taskloom_core.claiming.worker_session import Assignment, Report
from taskloom_core.model import json_values, limits
from taskloom_workers.handlers.outcomes import (
    HandlerError,
    PermanentError,
    ReportedFailureError,
    RetryAfter,
    Skip,
    Subtasks,
)
from taskloom_workers.handlers.runnable import Runnable
from taskloom_workers.runtime import forks, started_work
from taskloom_workers.runtime.context import Services, TaskContext
from taskloom_workers.runtime.interrupts import Interruptible, Stopped

log = logging.getLogger("taskloom.worker")

NOTHING: Report = ()  # the engine already knows how the attempt ended
_deciding = threading.Lock()  # whether a handler returned before it was stopped


class Timer(Protocol):
    loop: asyncio.AbstractEventLoop

    def watch(self, attempt: "Attempt") -> None:
        """The handler is about to be called, and has a timeout."""

    def note_return(self, attempt: "Attempt") -> None:
        """A handler that was timed or stopped has returned."""


class Attempt(started_work.Owner):
    """Only the handler's own time counts towards its timeout: not reading its params, nor storing what it gave."""

    __slots__ = (
        "_services", "_timer", "assignment", "call", "context", "has_returned", "is_cancellable", "report", "runnable",
        "stopped", "task", "timeout",
    )  # fmt: skip

    def __init__(self, assignment: Assignment, runnable: Runnable, services: Services, timer: Timer) -> None:
        super().__init__()
        self.assignment, self.runnable, self._services, self._timer = assignment, runnable, services, timer
        self.timeout = assignment.timeout_ms / 1000 if assignment.timeout_ms else runnable.timeout
        self.context = TaskContext(assignment, services)
        self.stopped: Report | None = None  # replaces whatever the handler goes on to do
        self.report: Report | None = None
        self.has_returned = self.is_cancellable = False
        self.call = None if runnable.is_async else Interruptible()
        self.task: asyncio.Task[Any] | None = None

    def mark_stopped(self, report: Report) -> bool:
        """Safe on any thread. Returns False if it is too late."""
        with _deciding:
            if self.has_returned or self.stopped is not None:
                return False
            self.stopped, self.context.cancelled = report, True
        return True

    def _enter(self) -> None:
        if self.runnable.kind == "function":
            started_work.owner.set(self)
        if self.timeout:
            self._timer.watch(self)
        if self.stopped is not None:
            raise Stopped

    def _leave(self, error: BaseException | None = None) -> None:
        if forks.is_fork:
            forks.end(error)
        with _deciding:
            self.has_returned, self.is_cancellable = True, False
        if self.timeout or self.stopped is not None:
            self._timer.note_return(self)

    def run(self) -> None:
        """Run a sync handler on this thread, and set `report`."""
        assert self.call
        try:
            params = self._params()
            self._enter()
            value = self.call.call(self._call, params)
            if type(value) is not str and type(value) is not Subtasks:
                value = self._run_on_loop(value)
            self._leave()
            report = self._conclude(value)
        except BaseException as error:
            self._leave(error)
            report = self._failure(error)
        if self.context.last_write:
            self.context.last_write.result()
        self.report = report

    def _call(self, params: dict[str, Any]) -> Any:
        value = self.runnable.call(params, self.context)
        return value if value is not None and inspect.isawaitable(value) else _encoded(value)

    def _run_on_loop(self, awaitable: Awaitable[Any]) -> str | Subtasks:
        """An async function behind a plain decorator shares the event loop, like any other."""

        async def run() -> str | Subtasks | BaseException:
            self.task, self.is_cancellable = asyncio.current_task(), True
            try:
                if self.stopped is not None:
                    raise Stopped
                return _encoded(await awaitable)
            except BaseException as error:  # SystemExit would otherwise end the loop
                return error
            finally:
                self.is_cancellable = False

        value = asyncio.run_coroutine_threadsafe(run(), self._timer.loop).result()
        if isinstance(value, BaseException):
            raise value
        return value

    async def run_async(self) -> None:
        try:
            params = await asyncio.to_thread(self._params) if self.assignment.sources else self.assignment.params
            self._enter()
            self.is_cancellable = True
            value = _encoded(await self.runnable.call(params, self.context))
            self.is_cancellable = False
            self._leave()
            report = self._conclude(value) if type(value) is str else await asyncio.to_thread(self._conclude, value)
        except BaseException as error:
            self.is_cancellable = False
            self._leave(error)
            report = self._failure(error)
        while self.context.last_write and not self.context.last_write.done():
            with suppress(asyncio.CancelledError):  # the handler may have cancelled its own task
                await asyncio.shield(asyncio.wrap_future(self.context.last_write))
        self.report = report

    def _params(self) -> dict[str, Any]:
        task_id, sources, params = self.assignment.task_id, self.assignment.sources, self.assignment.params
        try:
            return self._services.tasks.fill_params(task_id, params, sources) if sources else params
        except InvalidInputError as error:
            raise PermanentError(str(error)) from None

    def _conclude(self, value: str | Subtasks) -> Report:
        if self.stopped is not None:
            return self.stopped
        if isinstance(value, str):
            return self.assignment.completed(value)
        if self.context.last_write:
            self.context.last_write.result()
        try:
            self._services.tasks.add_subtasks(self.assignment.task_id, value.subtasks, token=self.assignment.token)
        except StaleClaimError:
            pass
        except TaskloomError as error:
            raise PermanentError(f"Its subtasks were refused: {error}") from None
        return NOTHING

    def _failure(self, error: BaseException) -> Report:
        if self.stopped is not None:
            return self.stopped
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return self.assignment.completed("null")
        if isinstance(error, Skip):
            return self.assignment.skipped(json_values.shorten(str(error), limits.NOTE))
        retry = error.seconds if isinstance(error, RetryAfter) else not isinstance(error, PermanentError)
        # A script that exits with an error is like a command that does: it may have had its effect.
        attempts = 1 if isinstance(error, ReportedFailureError | SystemExit) else None
        if isinstance(error, HandlerError):
            return self.logged(self.failed(str(error) or type(error).__name__, retry, attempts=attempts))
        frames = error.__traceback__
        while (
            frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith("taskloom_workers.")
        ):
            frames = frames.tb_next
        summary = "".join(traceback.format_exception_only(error)).strip()
        trace = "".join(traceback.format_exception(type(error), error, frames))
        return self.logged(self.failed(summary, retry, trace, attempts))

    def failed(self, error: str, retry: bool | float, trace: str | None = None, attempts: int | None = None) -> Report:
        """`attempts` is how many this kind of failure gets, unless the handler or the task says."""
        error, trace = json_values.shorten(error, limits.ERROR), trace and json_values.shorten(trace, limits.TRACEBACK)
        return self.assignment.failed(error, trace, retry, self.runnable.max_attempts or attempts)

    def logged(self, report: Report) -> Report:
        if report[2] == "failed":
            self.log(logging.WARNING, "failed: " + report[3].partition("\n")[0][:300])
        else:
            self.log(logging.INFO, "stopped: its claim has gone")
        return report

    def log(self, level: int, what: str) -> None:
        task_id, _, handler, attempt = self.assignment[:4]
        about = {
            "workspace": self._services.tasks.workspace,
            "task": task_id,
            "handler": handler,
            "attempt": attempt,
        }
        log.log(level, "%s, attempt %d, %s", handler, attempt, what, extra=about)


def _encoded(value: Any) -> str | Subtasks:
    """A handler's value as JSON, unless it has subtasks to add."""
    if type(value) is Subtasks:
        return value if value.subtasks else "[]"
    try:
        return json_values.encode(value, "The handler's result")
    except InvalidInputError as error:  # the work was done, and doing it again would most likely give the same value
        raise PermanentError(str(error)) from None
