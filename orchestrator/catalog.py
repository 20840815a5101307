"""The handlers that workers offer, and checking params against them before a task is stored."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json, to_jsonable_python
from rq import Worker as RqWorker

from orchestrator import references, views
from orchestrator.engine import Engine
from orchestrator.errors import InvalidInputError
from orchestrator.inputs import ExecutionConfig
from orchestrator.models import Handler, Worker
from orchestrator.parsing import nearest

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_NAMES_A_CALL = 200
_MOST_WARNINGS = 20


def handlers(engine: Engine) -> list[Handler]:
    """Those that a live worker offers or a task is waiting for."""
    found = [
        Handler.model_validate(from_json(raw.pop("description", "{}")) | raw | {"live_workers": raw["workers"]})
        for raw in engine.read("handlers", {})
        if raw["workers"] or raw["waiting"] or raw["running"]
    ]
    return sorted(found, key=lambda handler: handler.name)


def workers(engine: Engine) -> list[Worker]:
    return [
        Worker(
            name=one.name,
            host=one.hostname,
            state=one.get_state(),
            completed=one.successful_job_count,
            failed=one.failed_job_count,
        )
        for one in sorted(engine.persist(lambda: RqWorker.all(engine.redis)), key=lambda one: one.name)
        if any(name.startswith(f"{engine.workspace}.") for name in one.queue_names())
    ]


@lru_cache(maxsize=256)
def _validator(description: str) -> "Validator | None":
    import jsonschema_rs  # only those who submit pay for the import

    try:
        return jsonschema_rs.validator_for(from_json(description)["parameters"], offline=True, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None  # another server's schema can be broken; its tool then judges for itself


def _misfit(validator: "Validator", description: str, params: Any) -> str | None:
    params = to_jsonable_python(params)
    unknown = [location for location, _ in references.find(params)]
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


def check(engine: Engine, configs: Sequence[ExecutionConfig | None], label: Callable[[int], str]) -> list[str] | None:
    """Refuse params that can't fit a live handler. Returns a warning for each handler that is not live."""
    names = list({config.handler for config in configs if config and config.handler})
    live = {
        raw["name"]: raw.get("description")
        for start in range(0, len(names), _NAMES_A_CALL)
        for raw in engine.read("handlers", {"names": names[start : start + _NAMES_A_CALL]})
        if raw["workers"]
    }
    validators = {name: _validator(description) for name, description in live.items() if description}
    for position, config in enumerate(configs if validators else ()):
        if config and (validator := validators.get(config.handler)):
            params = config.params or {}
            try:
                if validator.is_valid(params):
                    continue
            except ValueError:
                pass  # it holds Python values, such as dates, which are checked below as they will be stored
            if problem := _misfit(validator, live[config.handler], params):
                raise InvalidInputError(
                    f'{label(position)}: params don\'t fit the handler "{config.handler}": {problem}'
                )
    return [views.missing_handler(name) for name in sorted(set(names) - live.keys())[:_MOST_WARNINGS]] or None
