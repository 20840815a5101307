"""The names under which the engine keeps a task's texts and settings."""

from taskloom_core.model.option_storage import places_of
from taskloom_core.model.options import OPTIONS

SETTINGS_KEY = "more"  # what the settings are called in a row, an edit and a view


def _used_by_options(part: str) -> list[str]:
    return [place.name for place in places_of(OPTIONS) if place.part == part]


# Every text that a view of a task has. Each is a hash by the task's number.
TEXTS = ("title", *_used_by_options("texts"), "result", "error", "progress", "links")
# The settings that callers give. The engine adds its own, such as counts of failures.
SETTINGS = tuple(_used_by_options("settings"))
