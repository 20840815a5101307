"""A task's fields as the engine stores them: opaque `texts`, and the settings in `more` that it acts on."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from taskloom_core.model import limits, references
from taskloom_core.model.inputs import Changes, Described, ExecutionConfig

PRIORITY_NUMBERS = {"high": 1, "medium": 2, "low": 3}
PRIORITY_NAMES = {number: name for name, number in PRIORITY_NUMBERS.items()}
CONFIG_TEXTS = ("params", "sources", "tools")
CONFIG_SETTINGS = ("once", "max_attempts", "timeout", "not_before", "sources")


def as_text(value: object) -> str:
    return to_json(value).decode()


def milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def timestamp(moment: datetime) -> int:
    """Milliseconds, as the engine keeps time. A time with no zone is taken as UTC."""
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


def _due_at(due_date: str) -> int:
    """A date lasts until its end. With no zone it is in this machine's, as whoever gave it most likely meant."""
    moment = datetime.fromisoformat(due_date if "T" in due_date else f"{due_date}T23:59:59")
    return timestamp(moment.astimezone() if moment.year in limits.YEARS else moment)


def describe(task: Described | Changes, texts: dict[str, Any], more: dict[str, Any]) -> None:
    if task.description:
        texts["description"] = task.description
    if task.tags:
        texts["tags"] = as_text(list(dict.fromkeys(task.tags)))
    if task.due_date:
        texts["due_date"], more["due_at"] = task.due_date, _due_at(task.due_date)
    if task.verification_method:
        texts["method"], more["verify"] = task.verification_method, True


def configure(
    config: ExecutionConfig,
    texts: dict[str, Any],
    more: dict[str, Any],
    target_of: Callable[[references.ResultOf], int | str],
) -> str:
    """Add the config's settings, and return its params as JSON, or nothing.

    `target_of` says which task a reference means: a stored one's number as text, or a distance from this one.
    """
    if config.tools_required:
        texts["tools"] = as_text(config.tools_required)
    if not config.retry_on_failure:
        more["once"] = True
    if config.max_attempts:
        more["max_attempts"] = config.max_attempts
    if config.timeout_seconds:
        more["timeout"] = milliseconds(config.timeout_seconds)
    if config.not_before:
        more["not_before"] = milliseconds(config.not_before.timestamp())
    if config.params is None:
        return ""
    params, placed = references.encode(config.params)
    if placed:
        sources = [[target_of(reference), reference.path, location] for location, reference in placed]
        texts["sources"], more["sources"] = as_text(sources), True
    return params
