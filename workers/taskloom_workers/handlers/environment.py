"""The environment of the programs that handlers start."""

import os
import re
from urllib.parse import unquote

from taskloom_core import InvalidInputError
from taskloom_core.projects.settings import Settings

_OURS = ("TASKLOOM_", "RQ_", "REDISCLI_AUTH", "REDIS_PASSWORD")
_KEPT = "TASKLOOM_DATA_DIR"  # without which `taskloom` in a command would start a second embedded server
_SHORTEST_SECRET = 6  # a shorter one would match by chance


def expanded(values: dict[str, str]) -> dict[str, str]:
    """With ${NAME} filled from the worker's environment, so that secrets stay out of taskloom.toml."""

    def value_of(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InvalidInputError(f"The settings use {found[0]}, and the worker's environment has no such variable.")
        return os.environ[found[1]]

    return {name: re.sub(r"\$\{(\w+)\}", value_of, value) for name, value in values.items()}


def inherited(settings: Settings) -> dict[str, str]:
    """The worker's own, less Taskloom's settings and any other variable that holds its Redis password."""
    found = re.findall(r"://[^:/@]*:(.*)@|password=([^&]*)", settings.redis_url or "")
    secrets = {
        form for pair in found for text in pair for form in (text, unquote(text)) if len(form) >= _SHORTEST_SECRET
    }
    return {
        name: value
        for name, value in os.environ.items()
        if (name == _KEPT or not name.upper().startswith(_OURS)) and not any(secret in value for secret in secrets)
    }
