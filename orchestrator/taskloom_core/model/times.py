"""Times and durations as the engine keeps them, which is in whole milliseconds."""

import math
import re
from datetime import UTC, datetime, timedelta

from taskloom_core.model import limits

_EPOCH = datetime.fromtimestamp(0, UTC)


def milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def timestamp(moment: datetime) -> int:
    """A time with no zone is taken as UTC."""
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


def from_timestamp(stamp: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=stamp)


def due_at(due_date: str) -> int:
    """A date lasts until its end. With no zone it is in this machine's, as whoever gave it most likely meant."""
    moment = datetime.fromisoformat(due_date if "T" in due_date else f"{due_date}T23:59:59")
    return timestamp(moment.astimezone() if moment.year in limits.YEARS else moment)


def duration(text: object) -> float:
    """The seconds in a text such as 30d."""
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", str(text).strip().lower())):
        raise ValueError("Give a number and s, m, h, d or w, such as 30d")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}[found[2]]
