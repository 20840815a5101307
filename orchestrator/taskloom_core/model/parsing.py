"""The one place where untidy input, from a model or a hand-written file, becomes a typed value."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, from_json

from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.suggestions import for_field
from taskloom_core.model.suggestions import nearest as nearest

Model = TypeVar("Model", bound=BaseModel)
Schema = dict[str, Any]

ID_PATTERN = r"^t[1-9][0-9]{0,13}$"
_LOOSE_ID = re.compile(r"\s*[tT]?0*([1-9][0-9]{0,13})\s*")
_SHOWN_PROBLEMS = 5


def loose_number(task_id: object) -> str | None:
    """The digits of an id: `t7`, `7` and `"7"` all give `"7"`."""
    found = _LOOSE_ID.fullmatch(str(task_id))
    return found[1] if found else None


def task_number(task_id: object) -> str:
    if not (number := loose_number(task_id)):
        raise InvalidInputError(f"{str(task_id)[:60]!r} is not a task id. Ids look like t7.")
    return number


def _inline(schema: Schema, definitions: Schema) -> Schema:
    schema = {key: value for key, value in schema.items() if key not in ("title", "$defs")}
    if "$ref" in schema:
        target = definitions[schema.pop("$ref").rpartition("/")[2]]
        return _inline({key: value for key, value in target.items() if key != "description"}, definitions) | schema
    if "anyOf" in schema:
        return _inline(schema.pop("anyOf")[0], definitions) | _inline(schema, definitions)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "patternProperties" in schema:
        [schema["additionalProperties"]] = schema.pop("patternProperties").values()
    for inner in ("items", "additionalProperties"):
        if isinstance(schema.get(inner), dict):
            schema[inner] = _inline(schema[inner], definitions)
    if "properties" in schema:
        schema["properties"] = {name: _inline(field, definitions) for name, field in schema["properties"].items()}
    if schema.get("default", 0) is None:
        del schema["default"]
    return schema


@cache
def schema_of(model: type[BaseModel]) -> Schema:
    """The model's JSON Schema with no references and one type a property: the first of a union."""
    schema = model.model_json_schema()
    schema.pop("description", None)
    return _inline(schema, schema.get("$defs", {}))


def published_name(name: object, fields: Schema) -> Any:
    """The name under which the schema has a field, which a caller in Python may give in snake case."""
    return to_camel(name) if isinstance(name, str) and name not in fields else name


def _is_blank(value: Any, schema: Schema) -> bool:
    """An empty text, or an object that needs a field and has only empty ones, as some models fill it in."""
    return value == "" or (
        isinstance(value, Mapping) and "required" in schema and bool(value) and not any(value.values())
    )


def tidy(value: Any, schema: Schema) -> Any:
    kind = schema.get("type")
    if kind in ("object", "array") and isinstance(value, str):
        with suppress(ValueError):
            value = from_json(value)
    if isinstance(value, Mapping) and "properties" in schema:
        fields, required = schema["properties"], schema.get("required", ())
        return {
            name: tidy(item, fields[known]) if known in fields else item
            for name, item in value.items()
            if (known := published_name(name, fields)) not in fields
            or (item is not None and (known in required or not _is_blank(item, fields[known])))
        }
    if isinstance(value, list) and "items" in schema:
        return [tidy(item, schema["items"]) for item in value]
    if schema.get("pattern") == ID_PATTERN and (number := loose_number(value)):
        return f"t{number}"
    if isinstance(value, str) and "enum" in schema:
        return next((option for option in schema["enum"] if option.lower() == value.strip().lower()), value)
    return value


def _path(location: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part[:60]}" for part in location).lstrip(".")


def _describe(problem: ErrorDetails, schema: Schema) -> str:
    location = problem["loc"]
    where = _path(location) or "The input"
    if problem["type"] == "extra_forbidden":
        root = schema
        for part in location[:-1]:
            fields = schema.get("properties", {})
            inner = (
                fields.get(published_name(part, fields)) or schema.get("items") or schema.get("additionalProperties")
            )
            schema = inner if isinstance(inner, dict) else {}
        return f"{where} is not a known name. {for_field(str(location[-1])[:60], schema, root)}"
    if problem["type"] == "missing":
        return f"{where} is required."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "model_type":
        message = "Input should be an object"
    elif problem.get("ctx", {}).get("pattern") == ID_PATTERN:
        message = "Input should be a task id such as t7"
    given = problem["input"]
    shown = f" (got {given!r})" if isinstance(given, str | int | float) and len(str(given)) <= 60 else ""
    return f"{where}: {message}{shown}."


def explain(error: ValidationError, schema: Schema) -> str:
    """A validation error in sentences. Unknown names come first, since they often cause the rest."""
    problems = sorted(error.errors(include_url=False), key=lambda problem: problem["type"] != "extra_forbidden")
    rest = len(problems) - _SHOWN_PROBLEMS
    sentences = [_describe(problem, schema) for problem in problems[:_SHOWN_PROBLEMS]]
    return " ".join(sentences) + (f" And {rest:,} more problems." if rest > 0 else "")


def parse(model: type[Model], data: object) -> Model:
    """Validate `data`, tidying it if it needs that.

    Null, or an empty string for an optional field, means absent. `7` means `t7` in an id. JSON text is
    decoded where an array or object is wanted. Choices match in any letter case.
    """
    with suppress(ValidationError):
        return model.model_validate(data)
    try:
        return model.model_validate(tidy(data, schema_of(model)))
    except ValidationError as error:
        raise InvalidInputError(explain(error, schema_of(model))) from None
