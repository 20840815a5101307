"""Puts the values of a plan's inputs into its params."""

from collections.abc import Mapping
from typing import Any

from taskloom_core.model import json_values, references
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import Plan, PlanInput
from taskloom_core.model.parsing import nearest


def _values(declared: Mapping[str, PlanInput], given: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := [name for name in given if name not in declared]:
        hint = nearest(unknown[0][:60], list(declared)) if declared else "It has no inputs."
        raise InvalidInputError(f'The plan has no input "{unknown[0][:60]}". {hint}')
    values = {name: one.default for name, one in declared.items() if "default" in one.model_fields_set} | dict(given)
    if missing := [name for name in declared if name not in values]:
        about = f" ({description})" if (description := declared[missing[0]].description) else ""
        raise InvalidInputError(
            f'The plan needs the input "{missing[0]}"{about}. Give it, as with --set {missing[0]}=VALUE.'
        )
    for name, value in values.items():  # which refuses a reference, so that a value is always data
        json_values.refuse_secrets(value, json_values.encode(value, f'The input "{name}"'))
    return values


def _filled(value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, references.InputOf):
        return values.get(value.name, value)
    if isinstance(value, list | tuple):
        return [_filled(item, values) for item in value]
    return {name: _filled(item, values) for name, item in value.items()} if isinstance(value, dict) else value


def filled(plan: Plan, given: Mapping[str, Any] | None) -> Plan:
    """A copy, in which each input's default is its value. So the values are part of a named plan's identity."""
    if not (plan.inputs or given):
        return plan
    values, plan = _values(plan.inputs or {}, given or {}), plan.model_copy(deep=True)
    for where, holder in references.with_params(plan):
        holder.params = _filled(holder.params, values)
        if not isinstance(holder.params, dict | references.ResultOf):
            raise InvalidInputError(f"{where} must be an object, and the input that fills it is not one.")
    plan.inputs = {name: PlanInput(default=value) for name, value in values.items()}
    return plan
