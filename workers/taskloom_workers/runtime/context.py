"""What a handler can know and say about its task."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from taskloom_core import Orchestrator, Task
from taskloom_core.claiming.worker_session import Assignment, Session
from taskloom_core.model import json_values, limits
from taskloom_core.model.outputs import Feedback

log = logging.getLogger("taskloom.worker")
T = TypeVar("T")


class Services(NamedTuple):
    """Shared by a process's attempts. Its calls wait out an outage, so that one never fails a handler."""

    tasks: Orchestrator
    session: Session
    writer: ThreadPoolExecutor


class TaskContext:
    """Name a parameter with this type, and the handler gets one."""

    def __init__(self, assignment: Assignment, services: Services) -> None:
        self._assignment, self._services = assignment, services
        self._progress: str | None = None
        self.last_write: Future[None] | None = None
        self.is_reading = False  # from Redis, which is not the handler's own time
        self.cancelled = False
        """True once the attempt has timed out or lost its claim. A sync handler should then return soon."""

    @property
    def task_id(self) -> str:
        return self._assignment.task_id

    @property
    def attempt(self) -> int:
        """Counted from 1."""
        return self._assignment.attempt

    @property
    def key(self) -> str:
        """The same for every attempt, until the task is reset or sent back. Give it to services that drop repeats."""
        return f"{self._services.tasks.workspace}-{self.task_id}-{self._assignment.epoch}"

    @cached_property
    def task(self) -> Task:
        """For a check, this is the task whose work it checks, with the result that was reported."""
        task = self._read(self._services.tasks.get, self.task_id)
        if not task.checks:
            return task
        checked = self._read(self._services.tasks.get, task.checks)
        if checked.subtask_count is not None:
            checked.result = self._read(self._services.tasks.results_within, checked.id)
        return checked

    @cached_property
    def results(self) -> dict[str, Any]:
        """The results of the task's dependencies by id, in the order that it names them. None if one has none."""
        dependencies = self.task.dependencies or ()
        return dict.fromkeys(dependencies) | self._read(self._services.tasks.results, dependencies)

    @cached_property
    def errors(self) -> dict[str, str]:
        """The errors of the dependencies that have failed, and of the failed tasks in them, by id."""
        return self._read(self._services.tasks.errors, self.task.dependencies or ())

    @property
    def has_feedback(self) -> bool:
        return self._assignment.has_feedback

    @property
    def feedback(self) -> list[Feedback]:
        """What checks, verdicts and answers have said of the task's work, oldest first."""
        return (self.has_feedback and self.task.feedback) or []

    def _read(self, read: Callable[..., T], *arguments: object) -> T:
        self.is_reading = True
        try:
            return read(*arguments)
        finally:
            self.is_reading = False

    def note(self, text: str) -> None:
        """Add to the task's notes, as several if it is long. They are written before the attempt's outcome."""
        whole = json_values.storable(str(text))
        for start in range(0, len(whole), limits.NOTE):
            self._write(partial(self._services.session.add_note, self._assignment, whole[start : start + limits.NOTE]))

    def progress(self, text: str) -> None:
        """Replace what the task shows as its progress. Cheap enough to call in a loop."""
        waiting, self._progress = self._progress is not None, str(text)
        if not waiting:
            self._write(self._show_progress)

    def _show_progress(self) -> None:
        text, self._progress = self._progress, None
        self._services.session.show_progress(self._assignment, json_values.shorten(text or "", limits.NOTE))

    def _write(self, action: Callable[[], object]) -> None:
        def write() -> None:
            try:
                action()
            except Exception as error:  # the attempt must still be reported
                log.warning("could not record a note: %s", error, extra={"task": self.task_id})

        self.last_write = self._services.writer.submit(write)
