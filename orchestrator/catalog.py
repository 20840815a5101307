"""The handlers that workers offer, and checking params against them before a task is stored."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import from_json
from rq import Worker as RqWorker

from orchestrator import views
from orchestrator.engine import Engine
from orchestrator.errors import InvalidInputError
from orchestrator.inputs import ExecutionConfig
from orchestrator.models import Handler, Worker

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


def live(engine: Engine, names: list[str]) -> dict[str, Any]:
    """Those of the handlers that a live worker offers, each with its description as JSON if it has one."""
    return {
        raw["name"]: raw.get("description")
        for start in range(0, len(names), _NAMES_A_CALL)
        for raw in engine.read("handlers", {"names": names[start : start + _NAMES_A_CALL]})
        if raw["workers"]
    }


def check(engine: Engine, configs: Sequence[ExecutionConfig | None], label: Callable[[int], str]) -> list[str] | None:
    """Refuse params that can't fit a live handler. Returns a warning for each handler that is not live."""
    names = list({config.handler for config in configs if config and config.handler})
    if not names:
        return None
    from orchestrator import fitting  # slow to import, and most commands submit nothing

    offered = live(engine, names)
    validators = {name: fitting.validator_for(description) for name, description in offered.items() if description}
    for position, config in enumerate(configs if validators else ()):
        if config and config.handler and (validator := validators.get(config.handler)):
            params = config.params or {}
            try:
                if validator.is_valid(params):
                    continue
            except ValueError:
                pass  # it holds Python values, such as dates, which are checked below as they will be stored
            if problem := fitting.misfit(validator, offered[config.handler], params):
                raise InvalidInputError(
                    f'{label(position)}: params don\'t fit the handler "{config.handler}": {problem}'
                )
    return [views.missing_handler(name) for name in sorted(set(names) - offered.keys())[:_MOST_WARNINGS]] or None
