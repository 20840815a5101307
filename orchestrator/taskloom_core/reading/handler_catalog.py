"""The handlers that workers offer, and checking params against them before a task is stored."""

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any

from pydantic_core import from_json
from rq import Worker as RqWorker

from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import ExecutionConfig
from taskloom_core.model.options import Check, CommonOptions, TaskOptions
from taskloom_core.model.outputs import Handler, Worker
from taskloom_core.store.engine import Engine, Runnable
from taskloom_core.store.protocol import Store
from taskloom_core.store.rq_prefix import RqConnection
from taskloom_core.store.steps import Steps
from taskloom_core.store.wire import decode_replies

_NAMES_A_CALL = 200
_MOST_WARNINGS = 20
_MOST_WORKERS = 1_000


def names(store: Store) -> Steps[list[str]]:
    """Every handler that a worker has offered or a task has waited for."""
    found, cursor = set[str](), 0
    while True:
        cursor, page = yield from store.ask(methodcaller("sscan", store.prefix + "queues", cursor, count=1_000))
        found.update(name.decode() for name in page)
        if not cursor:
            return sorted(found)


def _describe(store: Store, wanted: list[str], most_workers: int) -> Steps[list[decode_replies.Raw]]:
    args, found = {"checkout": store.place.checkout, "most_workers": most_workers}, list[decode_replies.Raw]()
    while rest := wanted[len(found) : len(found) + _NAMES_A_CALL]:
        found += yield from store.read("handlers", args | {"names": rest})
    return found


def handlers(store: Store) -> Steps[list[Handler]]:
    """Those that a live worker offers to this checkout, or that a task is waiting for."""
    described = yield from _describe(store, (yield from names(store)), _MOST_WORKERS)
    return [
        Handler.model_validate(from_json(raw.pop("description", "{}")) | raw | {"live_workers": raw["workers"]})
        for raw in described
        if raw["workers"] or raw["waiting"] or raw["running"]
    ]


def queues(store: Store) -> Steps[list[tuple[str, int, int, int]]]:
    """Each handler and priority, with how many tasks wait, and the milliseconds for which the first has."""
    wanted, found = (yield from names(store)), []
    for start in range(0, len(wanted), _NAMES_A_CALL):
        found += yield from store.read("queues", {"handlers": wanted[start : start + _NAMES_A_CALL]})
    return found


def workers(engine: Engine) -> list[Worker]:
    """It blocks, since RQ's own classes read their keys."""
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


@Runnable
def live(store: Store, wanted: list[str]) -> Steps[dict[str, Any]]:
    """Those of the handlers that a live worker offers to this checkout, each with any description, as JSON."""
    described = yield from _describe(store, wanted, 1)
    return {raw["name"]: raw.get("description") for raw in described if raw["workers"]}


def missing(store: Store, name: str) -> Steps[str]:
    """Why tasks submitted from here wait for a handler."""
    checkout = store.place.checkout
    if checkout and (yield from store.read("handlers", {"names": [name], "most_workers": 1}))[0]["workers"]:
        return decode_replies.missing_handler(name, from_json(checkout["description"])["path"])
    return decode_replies.missing_handler(name)


def check_tasks(
    store: Store, tasks: Sequence[TaskOptions], main: CommonOptions | None, label: Callable[[int], str]
) -> Steps[list[str] | None]:
    """`check`, for some tasks' configs and then their checks."""
    configs: list[ExecutionConfig | Check | None] = [task.execution_config for task in tasks]
    checked = [(position, task.check) for position, task in enumerate(tasks) if task.check]
    checked += [(-1, main.check)] if main and main.check else []

    def label_of(place: int) -> str:
        if place < len(tasks):
            return label(place)
        position = checked[place - len(tasks)][0]
        return f"The check of {label(position) if position >= 0 else 'the main task'}"

    return check(store, configs + [one for _, one in checked], label_of)


def check(
    store: Store, configs: Sequence[ExecutionConfig | Check | None], label: Callable[[int], str]
) -> Steps[list[str] | None]:
    """Refuse params that can't fit a live handler. Returns a warning for each handler that is not live."""
    named = list({config.handler for config in configs if config and config.handler})
    if not named:
        return None
    from taskloom_core.planning import params_check

    offered = yield from live.steps(store, named)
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
    warnings = []
    for name in sorted(set(named) - offered.keys())[:_MOST_WARNINGS]:
        warnings.append((yield from missing(store, name)))
    return warnings or None
