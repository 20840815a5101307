"""Whether params fit a handler's schema."""

from functools import lru_cache
from typing import Any

import jsonschema_rs
from pydantic_core import from_json

from taskloom_core.model import references
from taskloom_core.model.parsing import nearest


@lru_cache(maxsize=256)
def validator_for(description: str) -> jsonschema_rs.Validator | None:
    try:
        return jsonschema_rs.validator_for(from_json(description)["parameters"], offline=True, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None  # another server's schema can be broken; its tool then judges for itself


def misfit(validator: jsonschema_rs.Validator, description: str, params: Any) -> str | None:
    encoded, placed = references.encode(params)
    params, unknown = from_json(encoded), [location for location, _ in placed]
    for error in validator.iter_errors(params):
        at, keyword = tuple(error.instance_path), error.schema_path[-1] if error.schema_path else ""
        # What a reference will hold is not known yet.
        if any(
            at[: len(place)] == place or (place[: len(at)] == at and keyword in ("anyOf", "oneOf")) for place in unknown
        ):
            continue
        properties = from_json(description)["parameters"].get("properties", {})
        valid = list(properties)
        if not at and (extra := [name for name in params if name not in valid]) and keyword != "required":
            return f'"{extra[0][:60]}" is not a parameter. {nearest(extra[0][:60], valid)}'
        where = ".".join(map(str, at)) + ": " if at else ""
        about = properties.get(at[0]) if at else None
        hint = about.get("description", "")[:300] if isinstance(about, dict) else ""
        return f"{where}{error.message[:300]}. " + (hint or f"It takes: {', '.join(valid) or 'nothing'}.")
    return None
