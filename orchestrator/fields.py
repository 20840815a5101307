"""A task's fields as the engine stores them: opaque `texts`, and the settings in `more` that it acts on."""

import math
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from orchestrator import codec, limits
from orchestrator.inputs import Changes, Described, ExecutionConfig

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


def describe(task: Described | Changes, texts: dict[str, Any], more: dict[str, Any]) -> None:
    if task.description:
        texts["description"] = task.description
    if task.tags:
        texts["tags"] = as_text(list(dict.fromkeys(task.tags)))
    if task.due_date:
        last_moment = task.due_date if "T" in task.due_date else f"{task.due_date}T23:59:59"
        texts["due_date"], more["due_at"] = task.due_date, timestamp(datetime.fromisoformat(last_moment))
    if task.verification_method:
        texts["method"], more["verify"] = task.verification_method, True


def configure(config: ExecutionConfig, texts: dict[str, Any], more: dict[str, Any]) -> str:
    """Add the config's settings, and return its params as JSON, or nothing."""
    if config.tools_required:
        texts["tools"] = as_text(config.tools_required)
    if not config.retry_on_failure:
        more["once"] = True
    if config.max_attempts != limits.DEFAULT_ATTEMPTS:
        more["max_attempts"] = config.max_attempts
    if config.timeout_seconds:
        more["timeout"] = milliseconds(config.timeout_seconds)
    if config.not_before:
        more["not_before"] = milliseconds(config.not_before.timestamp())
    return "" if config.params is None else codec.encode(config.params, "params")
