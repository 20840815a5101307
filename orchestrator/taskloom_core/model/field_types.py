"""The types of callers' fields, each with its limits, and the base classes of the models that have them."""

from datetime import date, datetime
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

State = Literal["pending", "scheduled", "ready", "running", "verifying", "completed", "failed", "cancelled", "skipped"]
CLOSED_STATES = ("completed", "cancelled", "skipped")  # such a task needs no more work
Move = Literal["pending", "ready", "running", "completed", "failed", "cancelled", "skipped"]
RunWhen = Literal["succeeded", "finished", "failed"]
Via = Literal["library", "cli", "board", "mcp", "http"]  # a caller's interface. The last two are agents'.
Priority = Literal["low", "medium", "high"]
Verdict = Literal["pending", "verified", "failed"]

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
HandlerName = Annotated[str, Field(pattern=HANDLER_PATTERN)]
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
    return (
        value if isinstance(value, references.ResultOf | references.InputOf) else validate(value)
    )  # a result can be the whole of them


def _params_as_document(params: Any) -> Any:
    return references.to_document(params)


Params = Annotated[dict[str, Any], WrapValidator(_params), PlainSerializer(_params_as_document, when_used="json")]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class Input(Model):
    model_config = ConfigDict(extra="forbid")
