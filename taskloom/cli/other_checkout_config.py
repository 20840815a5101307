"""Remembers that a checkout's MCP client reads another checkout's taskloom.toml, which its shell does not find."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskloom_core import InvalidInputError
from taskloom_core.projects.discovery import FILE_NAME, Project
from taskloom_core.projects.settings import Settings, read_file


class Borrowed(NamedTuple):
    file: Path
    directory: Path  # where this checkout's copy would be
    workspace: str

    def notice(self, in_use: str) -> str:
        link = shlex.join(["ln", "-s", str(self.file), str(self.directory / FILE_NAME)])
        return (
            f'This command uses the workspace "{in_use}", but an MCP client here uses "{self.workspace}", from '
            f"{self.file}. To use that one too, run: {link}"
        )


def _note(settings: Settings) -> Path | None:
    return settings.data_directory / "borrowed" / f"{settings.checkout.tree}.json" if settings.checkout else None


def remember(place: Project, settings: Settings) -> None:
    """As a gateway starts."""
    if not (note := _note(settings)):
        return
    with suppress(OSError):
        if place.file and place.other_checkout and not (place.directory / FILE_NAME).exists():
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            note.write_text(json.dumps([str(place.file.absolute()), str(place.relative_directory)]))
        elif not place.file:
            note.unlink()


def find(place: Project, settings: Settings) -> Borrowed | None:
    """The file that gives the client of this directory another workspace, if there is one."""
    if place.file or not place.tree or not (note := _note(settings)):
        return None
    try:
        file, directory = map(Path, json.loads(note.read_bytes()))
        workspace = read_file(file).get("workspace", settings.workspace)
    except (OSError, ValueError, InvalidInputError):
        return None
    directory = place.tree.top / directory
    is_misleading = workspace != settings.workspace and place.started_in.is_relative_to(directory)
    return Borrowed(file, directory, workspace) if is_misleading else None
