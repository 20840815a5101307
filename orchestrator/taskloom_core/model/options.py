"""A task's options. Plans, edits, views, exports and imports all inherit the fields that are declared here.

To add an option, give one of the classes below a field whose default is None, annotated with the places in which it
is stored (see option_storage.py). Also put its name in `Clearable`, which type checkers can only read if it is
written out. tests/core/transfer/test_options.py then asks for two values of it, and takes them through every path.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from taskloom_core.model import references, times
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.field_types import (
    Attempts,
    Description,
    DueDate,
    HandlerName,
    Input,
    Instant,
    Model,
    Name,
    Note,
    Params,
    Priority,
    RunWhen,
    Seconds,
    Tags,
    Tools,
)
from taskloom_core.model.json_values import as_text
from taskloom_core.model.option_storage import (
    AlsoClears,
    Column,
    Custom,
    RareText,
    Setting,
    Text,
    declared_in,
    places_of,
)

PRIORITY_NUMBERS = {"high": 1, "medium": 2, "low": 3}
PRIORITY_NAMES = {number: name for name, number in PRIORITY_NUMBERS.items()}

Clearable = Literal[
    "description",
    "tags",
    "dueDate",
    "verificationMethod",
    "dependencies",
    "executionConfig",
    "groupId",
    "check",
    "verifier",
    "assignee",
    "waitFor",
    "allowFailure",
    "runWhen",
]


class ExecutionConfig(Input):
    """How a task is run. One that names a handler is for workers; any other is for agents and people."""

    handler: Annotated[HandlerName | None, Column("handler")] = Field(default=None, description="Workers run it")
    params: Annotated[Params | None, Custom([Text("params"), Text("sources"), Setting("sources")])] = None
    tools_required: Annotated[
        Tools | None, Text("tools", write=lambda tools: as_text(tools) if tools else None, read=from_json)
    ] = None
    retry_on_failure: Annotated[bool, Setting("once", write=lambda retry: not retry, read=lambda once: not once)] = True
    max_attempts: Annotated[Attempts | None, Setting("max_attempts")] = None
    timeout_seconds: Annotated[
        Seconds | None, Setting("timeout", write=times.milliseconds, read=lambda milliseconds: milliseconds / 1000)
    ] = None
    not_before: Annotated[
        Instant | None,
        Setting("not_before", write=lambda moment: times.milliseconds(moment.timestamp()), read=times.from_timestamp),
    ] = Field(default=None, description="ISO time with zone")


CONFIG_OPTIONS = declared_in(ExecutionConfig)


class Check(Input):
    handler: HandlerName
    params: Params | None = None
    rounds: Attempts | None = None
    timeout_seconds: Seconds | None = None


class WaitFor(Input):
    signal: Name
    timeout_seconds: Seconds | None = None


def _check_params(check: Check) -> str:
    text, placed = references.encode({} if check.params is None else check.params)
    if placed:
        raise InvalidInputError("A check's params can't refer to a result. Its handler finds the work in context.task.")
    return text


def _check_as_text(check: Check) -> str:
    """Its params are data, as they are stored."""
    return as_text(
        check.model_dump(exclude_none=True) | ({"params": from_json(_check_params(check))} if check.params else {})
    )


def _timeout(option: Check | WaitFor) -> int | None:
    return times.milliseconds(option.timeout_seconds) if option.timeout_seconds else None


def _human_in_any_case(name: object) -> object:
    return "human" if isinstance(name, str) and name.strip().lower() == "human" else name


class CommonOptions(Model):
    """The options of every task, including a plan's main task."""

    description: Annotated[Description | None, Text("description")] = None
    tags: Annotated[
        Tags | None, Text("tags", write=lambda tags: as_text([*dict.fromkeys(tags)]) if tags else None, read=from_json)
    ] = None
    priority: Annotated[Priority | None, Column("priority", write=PRIORITY_NUMBERS.get, read=PRIORITY_NAMES.get)] = None
    due_date: Annotated[DueDate | None, Text("due_date"), Setting("due_at", write=times.due_at)] = None
    verification_method: Annotated[
        Note | None,
        Text("method"),
        Setting("verify", write=bool),
        AlsoClears([Text("verdict_notes"), RareText("verdict_by", "verify")]),
    ] = None
    verifier: Annotated[Literal["human"] | None, Setting("verifier")] = None
    check: Annotated[
        Check | None,
        RareText("check", "check", write=_check_as_text, read=from_json),
        RareText("check_params", "check", write=_check_params),
        Setting("check", write=lambda check: check.handler),
        Setting("rounds", write=lambda check: check.rounds),
        Setting("check_timeout", write=_timeout),
    ] = None

    # Maps an option to the subclass's field that it comes after. The options declared next come along with it.
    _options_after: ClassVar[dict[str, str]] = {}

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """Pydantic lists inherited fields first, which would put the options before a task's id and title."""
        super().__pydantic_init_subclass__(**kwargs)
        if not cls._options_after:
            return
        fields = cls.__pydantic_fields__
        options = [option.name for option in OPTIONS if option.name in fields]
        order, position = [name for name in fields if name not in options], 0
        for name in options:
            if name in cls._options_after:
                position = order.index(cls._options_after[name]) + 1
            order.insert(position, name)
            position += 1
        cls.__pydantic_fields__ = {name: fields[name] for name in order}


class TaskOptions(CommonOptions):
    """The options of any task but a plan's main task."""

    execution_config: Annotated[ExecutionConfig | None, Custom(places_of(CONFIG_OPTIONS))] = None
    allow_failure: Annotated[bool | None, Setting("allow_failure")] = None
    run_when: Annotated[RunWhen | None, Setting("run_when", write=lambda rule: rule != "succeeded" and rule)] = None
    assignee: Annotated[Annotated[Name, BeforeValidator(_human_in_any_case)] | None, Setting("assignee")] = None
    wait_for: Annotated[
        WaitFor | None,
        RareText("wait_for", "signal", write=lambda wait: wait.model_dump_json(exclude_none=True), read=from_json),
        Setting("signal", write=lambda wait: wait.signal),
        Setting("signal_timeout", write=_timeout),
    ] = None


OPTIONS = declared_in(TaskOptions)
