"""Chooses a new project's workspace, so that its work stays in sight and it shares none without need."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from taskloom.cli import other_checkout_config
from taskloom_core import InvalidInputError, UnavailableError
from taskloom_core.administration import Administration
from taskloom_core.projects.discovery import Project, workspace_name
from taskloom_core.projects.settings import Settings, read_file
from taskloom_core.store.connection import Server


class Choice(NamedTuple):
    workspace: str | None
    """None if the directory should stay part of the project above it."""
    remark: str | None = None


@contextmanager
def _store(settings: Settings) -> Iterator[Administration | None]:
    """None if the embedded server has never run, so that it is not started only to be found empty."""
    if not settings.redis_url and not os.access(settings.data_directory / "redis", os.F_OK):
        yield None
        return
    with closing(Server.open(settings)) as server:
        yield Administration.on(server, settings.workspace, patience=0)


def _has_let_go(file: Path, workspace: str) -> bool:
    """A project whose whole directory has gone may only have moved."""
    try:
        return read_file(file).get("workspace") != workspace
    except InvalidInputError:
        return os.access(file.parent, os.F_OK) and not os.access(file, os.F_OK)


def _other_keeper(stored: Administration, identity: str, file: Path) -> str | None:
    """Keep the workspace for this project, or return the file of the one that already has."""
    ours = json.dumps([identity, str(file)])
    keeper, keepers_file = json.loads(stored.keeper(if_none=ours))
    if keeper != identity and not _has_let_go(Path(keepers_file), stored.workspace):
        return str(keepers_file)
    stored.set_keeper(ours)
    return None


def _way_back(workspace: str, file: Path) -> str:
    return (
        f'Work in "{workspace}" stays there: `taskloom list --workspace {workspace}` shows it, and to go on with it '
        f'here, set workspace = "{workspace}" in {file}.'
    )


def choose(file: Path, before: Project, settings: Settings) -> Choice:
    """For a file about to be written, given the project and settings that its directory has without it."""
    directory, in_use = file.parent, settings.workspace
    if (borrowed := other_checkout_config.find(before, settings)) and borrowed.directory == directory:
        remark = f'An MCP client here uses the workspace "{borrowed.workspace}", so this file names it. '
        return Choice(borrowed.workspace, remark + _way_back(in_use, file))
    if before.tree and settings.checkout:
        # The same in each worktree, where the file may be written again.
        identity = f"{before.own_workspace(settings.data_directory)}/{directory.relative_to(before.tree.top)}"
        suffix = hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]
    else:
        identity, suffix = str(directory), secrets.token_hex(4)
    unique = workspace_name(directory.name, suffix)
    is_top = before.tree and not before.file and directory == before.directory
    try:
        with _store(settings) as stored:
            if not stored or stored.is_empty():
                notice = stored.upgrade_notice() if stored else None
                if not (is_top and settings.checkout):
                    return Choice(unique, notice)
                if stored:
                    _other_keeper(stored, identity, file)
                return Choice(in_use, notice)
            if before.file and before.directory == directory:  # a second file for one project
                return Choice(in_use)
            if before.file:
                return Choice(
                    None,
                    f'This directory is part of the project in {before.directory}, whose workspace "{in_use}" holds '
                    f"work. To make it a project of its own, add --workspace {unique}.",
                )
            if not (keeper := _other_keeper(stored, identity, file)):
                return Choice(in_use)
            if is_top and (settings.checkout or Path(keeper).is_relative_to(directory)):
                return Choice(
                    in_use,
                    f'{keeper} names the workspace "{in_use}" too, so both projects list the same tasks. '
                    "To part them, give that file another workspace.",
                )
            why = f"belongs to {keeper}"
    except UnavailableError as error:
        why = f"could not be looked at ({error})"
    return Choice(unique, f'The workspace "{in_use}" {why}, so this project has a new one. {_way_back(in_use, file)}')
