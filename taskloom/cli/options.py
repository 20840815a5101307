"""What every command shares: the settings' flags, and turning errors into messages and exit codes."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click
import redis

from taskloom.cli import other_checkout_config, terminal
from taskloom_core import InvalidInputError, Orchestrator, TaskloomError, logs
from taskloom_core.projects.settings import Settings, find_project, given_values
from taskloom_core.store.connection import Server

Command = Callable[..., Any]

DEFAULT_SLOTS = 8


def _remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        context.meta.setdefault("flags", {})[parameter.name] = list(value) if isinstance(value, tuple) else value


def setting(*names: str, **details: Any) -> Callable[[Command], Command]:
    return click.option(*names, callback=_remember, expose_value=False, **details)


def _all(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


settings_flags = _all(
    setting(
        "--config",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Settings file.  [default: the nearest taskloom.toml]",
    ),
    setting("--workspace", metavar="NAME", help="The project.  [default: the repository's own, else default]"),
    setting("--redis-url", metavar="URL", help="An external Redis.  [default: the embedded server]"),
)
worker_flags = _all(
    setting(
        "--handlers", multiple=True, metavar="FILE|MODULE", help="Python with @handler functions. May be repeated."
    ),
    click.option(
        "--concurrency", type=click.IntRange(1, 1024), default=DEFAULT_SLOTS, show_default=True, help="Slots a worker."
    ),
)
log_flags = _all(
    setting("--log-format", type=click.Choice(["text", "json"]), help="[default: text]"),
    click.option("-v", "--verbose", is_flag=True, help="Log every attempt, not only failures."),
)
paging_flags = _all(
    click.option("-n", "--limit", default=50, show_default=True, help="Rows a page."),
    click.option("--cursor", metavar="CURSOR", help="Continue from an earlier page."),
)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def workers_flag(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--workers", type=click.IntRange(0, 256), default=default, show_default=True, help="Worker processes to run."
    )


def given_flags(context: click.Context) -> dict[str, Any]:
    flags: dict[str, Any] = context.meta.get("flags", {})
    return flags


def load_settings(context: click.Context) -> Settings:
    flags, command = dict(given_flags(context)), context.command.name
    # A worker submits nothing, so where it was started says nothing about which checkout it is for.
    place = find_project(flags.pop("config", None), as_named=command == "worker")
    settings = Settings.of(place, **flags)
    if command == "mcp":
        other_checkout_config.remember(place, settings)
    elif (borrowed := other_checkout_config.find(place, settings)) and "workspace" not in given_values(flags):
        terminal.warn(borrowed.notice(settings.workspace))
    return settings


def start_logging(settings: Settings, verbose: bool) -> None:
    logs.configure(settings.log_format, logging.DEBUG if verbose else logging.INFO)


def open_server(settings: Settings) -> Server:
    """For a command that keeps running. Its log starts with whatever is unwise about the server."""
    server = Server.open(settings)
    with suppress(redis.RedisError):
        for warning in server.warnings():
            logging.getLogger("taskloom").warning(warning)
    return server


def reporting_errors(function: Command) -> Command:
    """Bad input exits with 2, and any other refusal with 1."""

    @wraps(function)
    def command(**arguments: Any) -> None:
        try:
            function(**arguments)
        except TaskloomError as error:
            click.echo(f"Error: {logs.printable(str(error))}", err=True)
            raise SystemExit(2 if isinstance(error, InvalidInputError) else 1) from None

    return command


def with_settings(function: Command) -> Command:
    """Pass the settings first."""

    @settings_flags
    @reporting_errors
    @wraps(function)
    def command(**arguments: Any) -> None:
        function(load_settings(click.get_current_context()), **arguments)

    return command


def with_tasks(function: Command) -> Command:
    """Pass the library first."""

    @with_settings
    @wraps(function)
    def command(settings: Settings, **arguments: Any) -> None:
        with Orchestrator.from_settings(settings, via="cli") as tasks:
            if notice := tasks.upgrade_notice():
                terminal.warn(notice)
            function(tasks, **arguments)

    return command
