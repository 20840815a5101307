"""Turns `Changes` and a `StateChange` into the arguments of lua/ops/update.lua."""

from typing import Any

from taskloom_core.model import json_values, references
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import Changes, ExecutionConfig, StateChange
from taskloom_core.model.parsing import task_number
from taskloom_core.store.wire import encode_tasks

_CLEARED_TEXTS = {
    "description": ("description",),
    "tags": ("tags",),
    "dueDate": ("due_date",),
    "verificationMethod": ("method", "verdict_notes"),
}
_CLEARED_SETTINGS = {"verificationMethod": "verify", "dueDate": "due_at"}


def _configure(config: ExecutionConfig, args: dict[str, Any]) -> None:
    texts, more = args["texts"], args["more"]
    texts.update(dict.fromkeys(encode_tasks.CONFIG_TEXTS, False))
    more.update(dict.fromkeys(encode_tasks.CONFIG_SETTINGS, False))
    listed = dict.fromkeys(args.get("dependencies", ()))
    needs, unlisted = dict(listed), {}

    def target_of(reference: references.ResultOf) -> str:
        number = task_number(reference.task)
        if isinstance(reference, references.DocumentReference) and number not in listed:
            unlisted[number] = references.unlisted(f"t{number}")
        needs[number] = None
        return number

    texts["params"] = encode_tasks.configure(config, texts, more, target_of) or False
    args["handler"] = config.handler or ""
    if more["sources"]:
        args |= {"keep": "dependencies" not in args, "dependencies": list(needs), "unlisted": list(unlisted.items())}


def arguments(changes: Changes) -> dict[str, Any]:
    cleared = changes.clear or []
    given = changes.model_dump(exclude_none=True) if cleared else {}
    if both := [name for name in cleared if name in given]:
        raise InvalidInputError(f"{both[0]} is both set and cleared. Do one or the other.")
    texts: dict[str, Any] = {text: False for name in cleared for text in _CLEARED_TEXTS.get(name, ())}
    more: dict[str, Any] = {_CLEARED_SETTINGS[name]: False for name in cleared if name in _CLEARED_SETTINGS}
    encode_tasks.describe(changes, texts, more)
    if changes.title:
        texts["title"] = changes.title
    if changes.tags == []:
        texts["tags"] = False
    if changes.verification_notes:
        texts["verdict_notes"] = changes.verification_notes
    args: dict[str, Any] = {"texts": texts, "more": more, "note": changes.note, "verdict": changes.verification_status}
    args["group"] = "" if "groupId" in cleared else changes.group_id
    if changes.priority:
        args["priority"] = encode_tasks.PRIORITY_NUMBERS[changes.priority]
    if changes.dependencies is not None or "dependencies" in cleared:
        args["dependencies"] = [task_id[1:] for task_id in dict.fromkeys(changes.dependencies or ())]
    if changes.execution_config or "executionConfig" in cleared:
        _configure(changes.execution_config or ExecutionConfig.model_validate({}), args)
    if changes.completed is not None:
        args["state"] = "completed" if changes.completed else "reopened"
    return args


def move_arguments(move: StateChange, result: Any) -> dict[str, Any]:
    if result is not None and move.state not in ("completed", "failed"):
        raise InvalidInputError(f"A result goes with completed or failed, not {move.state}. Use a note for progress.")
    if move.error and move.state != "failed":
        raise InvalidInputError(f"An error goes with failed, not {move.state}. Use a note for anything else.")
    args = {"state": move.state, "token": move.claim_token, "error": move.error, "note": move.note}
    args["result"] = None if result is None else json_values.encode(result, "The result")
    return args
