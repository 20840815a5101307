"""The handlers that workers offer, and checking params against them before a task is stored."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic_core import from_json
from rq import Worker as RqWorker

from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import ExecutionConfig
from taskloom_core.model.outputs import Handler, Worker
from taskloom_core.store.engine import Engine
from taskloom_core.store.rq_prefix import RqConnection
from taskloom_core.store.wire import decode_replies

_NAMES_A_CALL = 200
_MOST_WARNINGS = 20
_MOST_WORKERS = 1_000


def names(engine: Engine) -> list[str]:
    """Every handler that a worker has offered or a task has waited for."""
    stored = engine.persist(lambda: set(engine.redis.sscan_iter(engine.prefix + "queues", count=1_000)))
    return sorted(name.decode() for name in stored)


def _describe(engine: Engine, wanted: list[str], most_workers: int) -> Iterator[decode_replies.Raw]:
    args, start = {"checkout": engine.place.checkout, "most_workers": most_workers}, 0
    while start < len(wanted):
        found = engine.read("handlers", args | {"names": wanted[start : start + _NAMES_A_CALL]})
        yield from found
        start += len(found)


def handlers(engine: Engine) -> list[Handler]:
    """Those that a live worker offers to this checkout, or that a task is waiting for."""
    return [
        Handler.model_validate(from_json(raw.pop("description", "{}")) | raw | {"live_workers": raw["workers"]})
        for raw in _describe(engine, names(engine), _MOST_WORKERS)
        if raw["workers"] or raw["waiting"] or raw["running"]
    ]


def queues(engine: Engine) -> Iterator[tuple[str, int, int, int]]:
    """Each handler and priority, with how many tasks wait, and the milliseconds for which the first has."""
    wanted = names(engine)
    for start in range(0, len(wanted), _NAMES_A_CALL):
        yield from engine.read("queues", {"handlers": wanted[start : start + _NAMES_A_CALL]})


def workers(engine: Engine) -> list[Worker]:
    connection = RqConnection(engine.redis, engine.workspace)
    return [
        Worker(
            name=one.name,
            host=one.hostname,
            state=one.get_state(),
            completed=one.successful_job_count,
            failed=one.failed_job_count,
        )
        for one in sorted(engine.persist(lambda: RqWorker.all(connection.refresh())), key=lambda one: one.name)
        if any(name.startswith(f"{engine.workspace}.") for name in one.queue_names())
    ]


def live(engine: Engine, wanted: list[str]) -> dict[str, Any]:
    """Those of the handlers that a live worker offers to this checkout, each with any description, as JSON."""
    return {raw["name"]: raw.get("description") for raw in _describe(engine, wanted, 1) if raw["workers"]}


def missing(engine: Engine, name: str) -> str:
    """Why tasks submitted from here wait for a handler."""
    checkout = engine.place.checkout
    if checkout and engine.read("handlers", {"names": [name], "most_workers": 1})[0]["workers"]:
        return decode_replies.missing_handler(name, from_json(checkout["description"])["path"])
    return decode_replies.missing_handler(name)


def check(engine: Engine, configs: Sequence[ExecutionConfig | None], label: Callable[[int], str]) -> list[str] | None:
    """Refuse params that can't fit a live handler. Returns a warning for each handler that is not live."""
    named = list({config.handler for config in configs if config and config.handler})
    if not named:
        return None
    from taskloom_core.planning import params_check

    offered = live(engine, named)
    validators = {name: params_check.validator_for(description) for name, description in offered.items() if description}
    for position, config in enumerate(configs if validators else ()):
        if config and config.handler and (validator := validators.get(config.handler)):
            params = {} if config.params is None else config.params
            try:
                if validator.is_valid(params):
                    continue
            except ValueError:
                pass  # it holds Python values, such as dates, which are checked below as they will be stored
            if problem := params_check.misfit(validator, offered[config.handler], params):
                raise InvalidInputError(
                    f'{label(position)}: params don\'t fit the handler "{config.handler}": {problem}'
                )
    return [missing(engine, name) for name in sorted(set(named) - offered.keys())[:_MOST_WARNINGS]] or None
