"""What callers give: plans, todos and changes. Fields take their camelCase names or their own."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from taskloom_core.model import limits, references
from taskloom_core.model.parsing import ID_PATTERN

State = Literal["pending", "scheduled", "ready", "running", "verifying", "completed", "failed", "cancelled"]
Move = Literal["pending", "ready", "running", "completed", "failed", "cancelled"]
Priority = Literal["low", "medium", "high"]
Verdict = Literal["pending", "verified", "failed"]
Clearable = Literal[
    "description", "tags", "dueDate", "verificationMethod", "dependencies", "executionConfig", "groupId"
]

HANDLER_PATTERN = rf"^[A-Za-z0-9_][A-Za-z0-9_.-]{{0,{limits.NAME - 1}}}$"


def moment(value: object) -> date:
    if isinstance(value, date):
        return value
    for kind in (date, datetime):
        try:
            return kind.fromisoformat(str(value).strip().upper())
        except ValueError:
            continue
    raise ValueError("Write the date as ISO 8601, such as 2030-01-31 or 2030-01-31T09:00:00Z")


def _instant(value: object) -> datetime:
    found = moment(value)
    if not isinstance(found, datetime) or found.tzinfo is None:
        raise ValueError("Give the time and its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00")
    if found.year not in limits.YEARS:
        raise ValueError(f"Give a time in the years {limits.YEARS[0]} to {limits.YEARS[-1]}")
    return found


def _reference_schema(_source: object, _handler: object) -> core_schema.CoreSchema:
    return core_schema.union_schema(
        [core_schema.int_schema(strict=True), core_schema.str_schema(strict=True, min_length=1)],
        mode="left_to_right",
        custom_error_type="reference",
        custom_error_message="Input should be a subtask's key or index, or a task's id",
    )


_AS_TEXT = WithJsonSchema({"type": "string"})

TaskId = Annotated[str, Field(pattern=ID_PATTERN)]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME)]
ItemId = Annotated[Name, Field(coerce_numbers_to_str=True)]
Title = Annotated[str, Field(min_length=1, max_length=limits.TITLE, pattern=r"\S")]
Description = Annotated[str, Field(min_length=1, max_length=limits.DESCRIPTION)]
Note = Annotated[str, Field(min_length=1, max_length=limits.NOTE)]
ErrorText = Annotated[str, Field(min_length=1, max_length=limits.ERROR)]
Tags = Annotated[list[Name], Field(max_length=limits.TAGS)]
Tools = Annotated[list[Name], Field(max_length=limits.TOOLS)]
Ids = Annotated[list[TaskId], Field(max_length=limits.STORED_DEPENDENCIES)]
Attempts = Annotated[int, Field(ge=1, le=limits.ATTEMPTS)]
Seconds = Annotated[float, Field(gt=0, le=limits.SECONDS)]
DueDate = Annotated[str, BeforeValidator(lambda value: moment(value).isoformat().replace("+00:00", "Z"))]
Instant = Annotated[datetime, BeforeValidator(_instant), _AS_TEXT]
Reference = Annotated[int | str, GetPydanticSchema(_reference_schema), _AS_TEXT]
Result = Annotated[Any, _AS_TEXT]


def _params(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, references.ResultOf) else validate(value)  # a result can be the whole of them


def _params_as_document(params: Any) -> Any:
    return references.to_document(params)


Params = Annotated[dict[str, Any], WrapValidator(_params), PlainSerializer(_params_as_document, when_used="json")]


class Input(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, extra="forbid", defer_build=True
    )


class ExecutionConfig(Input):
    """How a task is run. One that names a handler is for workers; any other is for agents and people."""

    handler: Annotated[str, Field(pattern=HANDLER_PATTERN)] | None = Field(None, description="Workers run it")
    params: Params | None = None
    tools_required: Tools | None = None
    retry_on_failure: bool = True
    max_attempts: Attempts | None = None
    timeout_seconds: Seconds | None = None
    not_before: Instant | None = Field(None, description="ISO time with zone")


class Described(Input):
    """What every task can have."""

    title: Title
    description: Description | None = None
    tags: Tags | None = None
    priority: Priority | None = None
    due_date: DueDate | None = None
    verification_method: Note | None = None


class MainTask(Described):
    """The container that stands for a whole plan. Its priority is the default for its subtasks."""


class Subtask(Described):
    key: Name | None = None
    dependencies: list[Reference] | None = Field(None, description="Keys, 0-based indexes into subtasks, or task ids")
    parent: Reference | None = Field(None, description="Key or index of a subtask that contains this one")
    execution_config: ExecutionConfig | None = None


Subtasks = Annotated[list[Subtask], Field(max_length=limits.PLAN_TASKS)]


class Plan(Input):
    main_task: MainTask
    subtasks: Subtasks
    group_id: Name | None = Field(None, description="Optional name; resubmitting the same plan is then a no-op")

    @staticmethod
    def read(path: str | Path) -> "Plan":
        """The plan in a JSON or YAML file, whose `fromTask` objects are references."""
        from taskloom_core.planning import plan_files

        return references.read_in(plan_files.read(Path(path)))


class Extension(Input):
    """Subtasks for a stored task."""

    subtasks: Annotated[Subtasks, Field(min_length=1)]


class Todo(Described):
    group_id: Name | None = Field(None, description="Join this group")
    dependencies: Ids | None = None
    execution_config: ExecutionConfig | None = None


class Changes(Input):
    """An edit to a stored task. What is absent stays; a list or a config replaces the one before."""

    title: Title | None = None
    description: Description | None = None
    tags: Tags | None = None
    priority: Priority | None = None
    due_date: DueDate | None = None
    verification_method: Note | None = None
    group_id: Name | None = None
    dependencies: Ids | None = None
    execution_config: ExecutionConfig | None = None
    completed: bool | None = Field(None, description="false reopens")
    verification_status: Verdict | None = None
    verification_notes: Note | None = None
    note: Note | None = Field(None, description="Appended to its notes")
    clear: list[Clearable] | None = None


class StateChange(Input):
    state: Move
    error: ErrorText | None = None
    result: Result = Field(None, description="What it produced: text or any JSON value")
    note: Note | None = None
    claim_token: Name | None = None


class Paging(Input):
    limit: int = Field(50, ge=1, le=limits.PAGE)
    cursor: Annotated[str, Field(pattern=r"^[a-z0-9]{1,40}$")] | None = None


class Filter(Paging):
    completed: bool | None = None
    state: State | None = None
    group_id: Name | None = None
    tags: Tags | None = Field(None, description="Has all of these")
    query: Title | None = Field(None, description="Words in the title or description")


class ClaimRequest(Input):
    agent: Name | None = Field(None, description="Your name, by which resumeWork finds claims after a restart")
    group_id: Name | None = None
    todo_id: TaskId | None = None
    tools: Annotated[list[Name], Field(max_length=limits.PAGE)] | None = Field(
        None, description="Only tasks whose toolsRequired are among these"
    )
    limit: int = Field(1, ge=1, le=limits.CLAIMS)
    lease_seconds: Seconds = 1800
