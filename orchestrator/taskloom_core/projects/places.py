"""Where a process works, as the engine is told it. See lua/model/checkouts.lua."""

import hashlib
from typing import NamedTuple, Self

from pydantic_core import to_json

from taskloom_core.projects.settings import Settings


def directory_entry(path: str) -> tuple[str, str]:
    """The short id that attempts record, and the path as text."""
    data = path.encode(errors="backslashreplace")
    return hashlib.sha256(data).hexdigest()[:8], data.decode()


class Place(NamedTuple):
    directory: tuple[str, str] | None = None
    checkout: dict[str, str] | None = None
    own_workspace: str | None = None  # see `Settings.own_workspace`

    @classmethod
    def of(cls, settings: Settings) -> Self:
        directory = directory_entry(str(settings.directory))
        if not (checkout := settings.checkout):
            return cls(directory)
        description = checkout.model_dump(exclude={"id"}, exclude_none=True) | {
            "path": directory_entry(checkout.path)[1],
            "commands": dict.fromkeys(settings.commands, True),
        }
        return cls(directory, {"id": checkout.id, "description": to_json(description).decode()}, settings.own_workspace)

    @property
    def checkout_id(self) -> str | None:
        return self.checkout["id"] if self.checkout else None


NOWHERE = Place()
