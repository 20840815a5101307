"""Takes out of an MCP call what its model or client put there without meaning it."""

import re
from contextlib import suppress
from typing import Any

from pydantic.alias_generators import to_camel
from pydantic_core import from_json, to_json

from taskloom_core import ExecutionConfig
from taskloom_core.model import limits
from taskloom_core.model.parsing import Schema, published_name, tidy

Arguments = dict[str, Any]

_ADDED_BY_CLIENTS = {
    "wait_for_previous",  # Gemini CLI
    "task_progress",  # Cline
    "random_string",  # Cursor, for a tool with no arguments
    "toolCallId",  # n8n, as are the next two
    "sessionId",
    "chatInput",
}
_NOTHING = re.compile("null|none|nil|undefined", re.IGNORECASE)
_NOTHING_IN_JSON = re.compile(rb'"(?:null|none|nil|undefined)\\*"', re.IGNORECASE)
# Any other text may honestly be one of those words.
_NEVER_THE_WORD = {
    *("cursor", "groupId", "claimToken", "agent", "field", "handler", "verificationMethod", "assignee"),
    *("id", "todoId", "parentTodoId", "parentTrajectoryStepId", "dueDate", "due_date", "notBefore"),
}
_USUAL = {"allowFailure": False, "runWhen": "succeeded"}
_NOT_CHANGES = {"id", "operation", "query", "limit", "cursor", "force"}


def _is_added_by_client(name: str, given: Arguments, fields: Schema) -> bool:
    # n8n also adds these two, which from any other client would be the model's mistakes.
    if name == "action":
        return bool(given[name] == "sendMessage")
    return name not in fields and (name in _ADDED_BY_CLIENTS or (name == "tool" and "toolCallId" in given))


def _spells_nothing(name: str, value: object, field: Schema) -> bool:
    if not (isinstance(value, str) and _NOTHING.fullmatch(value)) or (name, value) == ("parentTodoId", "none"):
        return False
    return name in _NEVER_THE_WORD or "enum" in field or field.get("type") != "string"


def _without_spelt_nulls(value: Any, schema: Schema) -> Any:
    if isinstance(value, str) and ("properties" in schema or "items" in schema):
        with suppress(ValueError):
            value = from_json(value)
    if isinstance(value, list) and "items" in schema:
        return [_without_spelt_nulls(item, schema["items"]) for item in value]
    if not (isinstance(value, dict) and "properties" in schema):
        return value
    fields, kept = schema["properties"], {}
    for name, item in value.items():
        if (known := published_name(name, fields)) not in fields:
            kept[name] = item
        elif known in schema.get("required", ()) or not _spells_nothing(known, item, fields[known]):
            kept[name] = _without_spelt_nulls(item, fields[known])
    return kept


def meant(given: Arguments, schema: Schema) -> Arguments:
    """Without the arguments that clients add, or optional ones that are "null" written as text."""
    given = {name: value for name, value in given.items() if not _is_added_by_client(name, given, schema["properties"])}
    # A large plan is walked only if it has such a word somewhere.
    return _without_spelt_nulls(given, schema) if _NOTHING_IN_JSON.search(to_json(given)) else given


def _is_unset(name: str, value: object, fields: Schema) -> bool:
    if (known := published_name(name, fields)) not in fields:
        return False
    default = limits.DEFAULT_ATTEMPTS if known == "maxAttempts" else fields[known].get("default")
    return value == default or (not value and not isinstance(value, bool))


def _is_filler(name: str, value: object, field: Schema) -> bool:
    if name in _USUAL:
        return bool(value == _USUAL[name])
    if isinstance(value, dict) and "properties" in field:
        return all(_is_unset(name, item, field["properties"]) for name, item in value.items())
    return value == [] and field.get("type") == "array"


def left_unchanged(name: str) -> str:
    return f"{name} was empty and came with other changes, so it was left as it was. To empty it, change nothing else."


def without_fillers(given: Arguments, schema: Schema) -> tuple[Arguments, list[str]]:
    """An update, and a warning for each empty list or object that was taken out of it.

    Some models fill in every optional argument, so an empty one clears its field only if it is the one change.
    """
    given, fields = tidy(given, schema), schema["properties"]
    if "clear" in fields and given.get("clear") == []:
        del given["clear"]
    changes = {name: published_name(name, fields) for name in given if name not in _NOT_CHANGES}
    if len(changes) == 1:
        return given, []
    fillers = [name for name, known in changes.items() if _is_filler(known, given[name], fields.get(known, {}))]
    cleared = given["clear"] if isinstance(given.get("clear"), list) else []
    warnings = [left_unchanged(name) for name in fillers if changes[name] not in cleared]
    return {name: value for name, value in given.items() if name not in fillers}, warnings


def keep_stored_for_fillers(config: ExecutionConfig, stored: ExecutionConfig | None, given: Arguments) -> list[str]:
    """The same rule within a config that does set something. Returns warnings."""
    sent: Any = given.get("executionConfig", given.get("execution_config"))
    sent, warnings = from_json(sent) if isinstance(sent, str) else sent, []
    is_same_handler = stored and config.handler in (None, stored.handler)
    for name in ("handler", "params", "tools_required") if stored and is_same_handler else ():
        is_empty = sent.get(to_camel(name), sent.get(name)) in ("", {}, [])
        if is_empty and getattr(stored, name) and (name == "handler" or len(given) > 2 or sent.get("handler") == ""):
            setattr(config, name, getattr(stored, name))
            warnings.append(f"executionConfig.{to_camel(name)} was empty, so it was left as it was.")
    if stored and stored.handler and not config.handler:
        warnings.append(
            f'The new executionConfig replaced the old one and names no handler, so "{stored.handler}" no longer runs '
            "this task. If it should, send the whole config."
        )
    return warnings
