"""What callers give: plans, todos and changes. Fields take their camelCase names or their own."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from taskloom_core.model import limits, references
from taskloom_core.model.field_types import (
    HANDLER_PATTERN,
    Attempts,
    Description,
    DueDate,
    ErrorText,
    Ids,
    Input,
    ItemId,
    Move,
    Name,
    Note,
    Priority,
    Reference,
    Result,
    Seconds,
    State,
    Tags,
    TaskId,
    Title,
    Verdict,
    moment,
)
from taskloom_core.model.options import Clearable, CommonOptions, ExecutionConfig, TaskOptions

__all__ = [
    "HANDLER_PATTERN", "Attempts", "Changes", "ClaimRequest", "Described", "Description", "DueDate", "ErrorText",
    "ExecutionConfig", "Extension", "Filter", "Ids", "Input", "ItemId", "MainTask", "Move", "Name", "Note", "Paging",
    "Plan", "Priority", "Seconds", "State", "StateChange", "Subtask", "Subtasks", "Tags", "TaskId", "Title", "Todo",
    "Verdict", "moment",
]  # fmt: skip


class Described(CommonOptions, Input):
    """What every task can have."""

    title: Title

    _options_after: ClassVar[dict[str, str]] = {"description": "title"}


class MainTask(Described):
    """The container that stands for a whole plan. Its priority is the default for its subtasks."""


class Subtask(Described, TaskOptions):
    key: Name | None = None
    dependencies: list[Reference] | None = Field(
        default=None, description="Keys, 0-based indexes into subtasks, or task ids"
    )
    parent: Reference | None = Field(default=None, description="Key or index of a subtask that contains this one")

    _options_after: ClassVar[dict[str, str]] = {"description": "title", "execution_config": "parent"}


Subtasks = Annotated[list[Subtask], Field(max_length=limits.PLAN_TASKS)]


class PlanInput(Input):
    """One with no default must be given."""

    description: Note | None = None
    default: Any = None


class Plan(Input):
    main_task: MainTask
    subtasks: Subtasks
    group_id: Name | None = Field(default=None, description="Optional name; resubmitting the same plan is then a no-op")
    inputs: Annotated[dict[Name, PlanInput], Field(max_length=limits.INPUTS)] | None = None

    @staticmethod
    def read(path: str | Path) -> "Plan":
        """The plan in a JSON or YAML file, whose `fromTask` objects are references."""
        from taskloom_core.model import plan_files

        return references.read_in(plan_files.read(Path(path), Plan))


class Extension(Input):
    """Subtasks for a stored task."""

    subtasks: Annotated[Subtasks, Field(min_length=1)]
    before: Annotated[list[TaskId], Field(max_length=limits.BEFORE)] | None = Field(
        default=None, description="Tasks that must wait for these; a failed one is then retried"
    )


class Todo(Described, TaskOptions):
    group_id: Name | None = Field(default=None, description="Join this group")
    dependencies: Ids | None = None

    _options_after: ClassVar[dict[str, str]] = {"description": "title", "execution_config": "dependencies"}


class Changes(TaskOptions, Input):
    """An edit to a stored task. What is absent stays; a list or a config replaces the one before."""

    title: Title | None = None
    group_id: Name | None = None
    dependencies: Ids | None = None
    completed: bool | None = Field(default=None, description="false reopens")
    verification_status: Verdict | None = None
    verification_notes: Note | None = None
    note: Note | None = Field(default=None, description="Appended to its notes")
    clear: list[Clearable] | None = None

    _options_after: ClassVar[dict[str, str]] = {"description": "title", "execution_config": "dependencies"}


class StateChange(Input):
    state: Move
    error: ErrorText | None = None
    result: Result = Field(default=None, description="What it produced: text or any JSON value")
    note: Note | None = None
    claim_token: Name | None = None


class Paging(Input):
    limit: int = Field(default=50, ge=1, le=limits.PAGE)
    cursor: Annotated[str, Field(pattern=r"^[a-z0-9]{1,40}$")] | None = None


class Filter(Paging):
    completed: bool | None = None
    state: State | None = None
    group_id: Name | None = None
    tags: Tags | None = Field(default=None, description="Has all of these")
    query: Title | None = Field(default=None, description="Words in the title or description")


class ClaimRequest(Input):
    agent: Name | None = Field(default=None, description="Your name, by which resumeWork finds claims after a restart")
    group_id: Name | None = None
    todo_id: TaskId | None = None
    tools: Annotated[list[Name], Field(max_length=limits.PAGE)] | None = Field(
        default=None, description="Only tasks whose toolsRequired are among these"
    )
    limit: int = Field(default=1, ge=1, le=limits.CLAIMS)
    lease_seconds: Seconds = 1800


class Question(Input):
    question: Annotated[str, Field(min_length=1, max_length=limits.NOTE, pattern=r"\S")]
    options: Annotated[list[Title], Field(max_length=limits.OPTIONS)] | None = None
    todo_id: TaskId | None = Field(default=None, description="Your task, which then waits for the answer")
    claim_token: Name | None = None


class Signal(Input):
    group_id: Annotated[str, Field(min_length=1, max_length=2 * limits.NAME)]
    signal: Name
    payload: Result = Field(default=None, description="Text or any JSON value")
