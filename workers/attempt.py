"""One run of a handler, from its params to the report that the engine records."""

import asyncio
import inspect
import logging
import time
import traceback
from typing import Any

from orchestrator import InvalidInputError, StaleClaimError, TaskloomError, codec, limits, results
from orchestrator.session import Assignment, Report
from workers.context import Services, TaskContext
from workers.outcomes import HandlerError, PermanentError, ReportedFailureError, RetryAfter, Subtasks
from workers.runnable import Runnable

log = logging.getLogger("taskloom.worker")

NOTHING: Report = ()  # the engine already knows how the attempt ended


class Attempt:
    __slots__ = ("_services", "assignment", "began", "context", "expanding", "runnable", "stopped", "task", "timer")

    def __init__(self, assignment: Assignment, runnable: Runnable, services: Services) -> None:
        self.assignment, self.runnable, self._services = assignment, runnable, services
        self.began = time.monotonic()
        self.context = TaskContext(assignment, services)
        self.stopped: Report | None = None  # replaces whatever the handler goes on to do
        self.expanding = False  # its handler has returned subtasks, and adding them ends its claim
        self.task: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle | None = None

    def run(self) -> Report:
        """Run a sync handler on this thread."""
        try:
            value = self.runnable.call(self._params(), self.context)
            if inspect.iscoroutine(value):  # an async function behind a sync decorator
                value = asyncio.run(value)
            report = self._conclude(value)
        except BaseException as error:
            report = self._failure(error)
        if self.context.last_write:
            self.context.last_write.result()
        return report

    async def run_async(self) -> Report:
        try:
            params = await asyncio.to_thread(self._params) if self.assignment.sources else self.assignment.params
            value = await self.runnable.call(params, self.context)
            report = (
                await asyncio.to_thread(self._conclude, value) if type(value) is Subtasks else self._conclude(value)
            )
        except BaseException as error:
            report = self._failure(error)
        self.task = None  # too late to cancel
        if self.context.last_write:
            await asyncio.wrap_future(self.context.last_write)
        return report

    def _params(self) -> dict[str, Any]:
        task_id, sources, params = self.assignment.task_id, self.assignment.sources, self.assignment.params
        try:
            return results.fill_params(self._services.tasks.engine, task_id, params, sources) if sources else params
        except InvalidInputError as error:
            raise PermanentError(str(error)) from None

    def _conclude(self, value: Any) -> Report:
        if self.stopped is not None:
            return self.stopped
        try:
            if type(value) is not Subtasks:
                return self.assignment.completed(codec.encode(value, "The handler's result"))
            if not value.subtasks:
                return self.assignment.completed("[]")
            if self.context.last_write:
                self.context.last_write.result()
            self.expanding = True
            self._services.tasks.add_subtasks(self.assignment.task_id, value.subtasks, token=self.assignment.token)
        except StaleClaimError:
            pass
        except TaskloomError as error:
            # The work was done, and doing it again would most likely give the same value.
            refused = "Its subtasks were refused: " if type(value) is Subtasks else ""
            raise PermanentError(f"{refused}{error}") from None
        return NOTHING

    def _failure(self, error: BaseException) -> Report:
        if self.stopped is not None:
            return self.stopped
        retry = error.seconds if isinstance(error, RetryAfter) else not isinstance(error, PermanentError)
        if isinstance(error, ReportedFailureError):
            return self.fail(str(error), retry, attempts=1)
        if isinstance(error, HandlerError):
            return self.fail(str(error) or type(error).__name__, retry)
        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__package__") == __package__:
            frames = frames.tb_next
        summary = "".join(traceback.format_exception_only(error)).strip()
        return self.fail(summary, retry, "".join(traceback.format_exception(type(error), error, frames)))

    def fail(self, error: str, retry: bool | float, trace: str | None = None, attempts: int | None = None) -> Report:
        """`attempts` is how many this kind of failure gets, unless the handler or the task says."""
        error = codec.shorten(error, limits.ERROR)
        self.log(logging.WARNING, "failed: " + error.partition("\n")[0][:300])
        return self.assignment.failed(
            error, trace and codec.shorten(trace, limits.TRACEBACK), retry, self.runnable.max_attempts or attempts
        )

    def log(self, level: int, what: str) -> None:
        task_id, _, handler, attempt = self.assignment[:4]
        about = {
            "workspace": self._services.tasks.engine.workspace,
            "task": task_id,
            "handler": handler,
            "attempt": attempt,
        }
        log.log(level, "%s, attempt %d, %s", handler, attempt, what, extra=about)
