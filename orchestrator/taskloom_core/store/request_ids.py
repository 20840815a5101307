"""Request ids, with which a caller can repeat a write without repeating its effect."""

import hashlib
from typing import Any, NamedTuple

from pydantic_core import to_json

from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError

# These may differ between two sendings of one request.
_INCIDENTAL = {"secret", "stage", "inline", "swept", "take_over", "directory", "client"}


class Request(NamedTuple):
    user: str
    id: str

    def label(self, operation: str, args: dict[str, Any]) -> str:
        """What the engine remembers it by, and after a slash, what tells it from another use of the same id."""
        if not 0 < len(self.id) <= limits.NAME:
            raise InvalidInputError(f"A request id has 1 to {limits.NAME} characters.")
        content = {name: value for name, value in args.items() if name not in _INCIDENTAL}
        return f"{digest([self.user, self.id])}/{digest([operation, content])}"


def digest(value: object) -> str:
    return hashlib.sha256(to_json(value)).hexdigest()[:32]
