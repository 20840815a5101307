"""The names under which the engine keeps a task's texts and settings, and the lanes of its index."""

from taskloom_core.model.option_storage import RareText, places_of
from taskloom_core.model.options import OPTIONS

SETTINGS_KEY = "more"  # what the settings are called in a row, an edit and a view


def _used_by_options(part: str) -> list[str]:
    return [place.name for place in places_of(OPTIONS) if place.part == part and not isinstance(place, RareText)]


# Every text that a view of a task has. Each is a hash by the task's number.
TEXTS = ("title", *_used_by_options("texts"), "result", "error", "progress", "links", "key")
# More of them, each with the setting without which a task has none.
RARE_TEXTS = (
    *((place.name, place.setting) for place in places_of(OPTIONS) if isinstance(place, RareText)),
    ("feedback", "feedback"),
    ("options", "is_question"),
)
# The settings that callers give. The engine adds its own, such as counts of failures.
SETTINGS = tuple(_used_by_options("settings"))

# The lanes of lua/model/state_index.lua. Scores count them from 1, so a new one goes at the end.
LANES = (
    "pending", "pending:outside", "pending:held", "scheduled",
    "ready:agent:1", "ready:agent:2", "ready:agent:3", "ready:worker:1", "ready:worker:2", "ready:worker:3",
    "running", "running:container", "verifying", "completed", "failed", "failed:container", "cancelled",
    "skipped", "failed:allowed", "pending:signal", "pending:limit", "running:asking",
    "ready:assigned:1", "ready:assigned:2", "ready:assigned:3",
)  # fmt: skip
LANE_WIDTH = 10**12  # more than any task's number


def lane_score(lane: str, root: int) -> int:
    return (LANES.index(lane) + 1) * LANE_WIDTH + root
