"""Turns `Changes` and a `StateChange` into the arguments of lua/ops/update.lua."""

from typing import Any

from taskloom_core.model import json_values, references
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import Changes, StateChange
from taskloom_core.model.options import OPTIONS
from taskloom_core.model.parsing import task_number
from taskloom_core.store.wire.encode_tasks import StoredFields, fields_of
from taskloom_core.store.wire.stored_names import SETTINGS_KEY


class _Sources:
    """Collects the tasks that new params refer to, since each of those must also be a dependency."""

    def __init__(self, dependencies: list[str]) -> None:
        self._listed = set(dependencies)
        self.dependencies = dict.fromkeys(dependencies)
        self.refusals: dict[str, str] = {}  # by task, for the engine to give unless that is a dependency already

    def target_of(self, reference: references.ResultOf) -> str:
        number = task_number(reference.task)
        if isinstance(reference, references.DocumentReference) and number not in self._listed:
            self.refusals[number] = references.unlisted(f"t{number}")
        self.dependencies[number] = None
        return number


def _changed_fields(changes: Changes, sources: _Sources) -> StoredFields:
    fields = fields_of(changes, sources.target_of)
    for option in OPTIONS:
        is_cleared = option.published_name in (changes.clear or ())
        if is_cleared or getattr(changes, option.name) is not None:
            # A new value may not fill every place that the old one did.
            for place in (*option.places, *option.also_clears) if is_cleared else option.places:
                getattr(fields, place.part).setdefault(place.name, place.blank)
    if changes.title:
        fields.texts["title"] = changes.title
    if changes.verification_notes:
        fields.texts["verdict_notes"] = changes.verification_notes
    return fields


def arguments(changes: Changes) -> dict[str, Any]:
    cleared = changes.clear or []
    given = changes.model_dump(exclude_none=True) if cleared else {}
    if both := [name for name in cleared if name in given]:
        raise InvalidInputError(f"{both[0]} is both set and cleared. Do one or the other.")
    dependencies = [task_id[1:] for task_id in dict.fromkeys(changes.dependencies or ())]
    sources = _Sources(dependencies)
    fields = _changed_fields(changes, sources)
    args: dict[str, Any] = {
        "texts": fields.texts,
        SETTINGS_KEY: fields.settings,
        "note": changes.note,
        "verdict": changes.verification_status,
        "group": "" if "groupId" in cleared else changes.group_id,
        **fields.columns,
    }
    if changes.dependencies is not None or "dependencies" in cleared:
        args["dependencies"] = dependencies
    if fields.settings.get("sources"):
        args["keep"] = "dependencies" not in args
        args |= {"dependencies": list(sources.dependencies), "unlisted": list(sources.refusals.items())}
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
