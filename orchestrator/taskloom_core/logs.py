"""Logs on standard error, as text or JSON. Pass `extra={"task": id}` for a line about a task."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_FIELDS = ("workspace", "task", "handler", "attempt")


def printable(text: str) -> str:
    """Text that can't move the cursor, change colours or start a line of its own."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        task = f"{record.task} " if hasattr(record, "task") else ""
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:7} {task}{printable(record.message)}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _handler(style: str) -> logging.Handler:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if style == "json" else _Text())
    return handler


def configure(style: str, level: int) -> None:
    """Other libraries log only warnings, since their other lines can hold URLs and headers."""
    logging.basicConfig(handlers=[_handler(style)], level=logging.WARNING, force=True)
    logging.getLogger("taskloom").setLevel(level)
    logging.getLogger("rq.worker").setLevel(logging.WARNING)


def configure_beside_handlers(style: str, level: int) -> None:
    """Leave whatever the handlers' modules have set up, and log our own lines apart from it."""
    logging.basicConfig(handlers=[_handler(style)])
    ours = logging.getLogger("taskloom")
    ours.handlers, ours.propagate = [_handler(style)], False
    ours.setLevel(level)
    logging.getLogger("taskloom.worker").disabled = False  # as dictConfig leaves a logger that it does not name
