"""`taskloom server`: the embedded Redis."""

import click

from taskloom.cli import options, terminal
from taskloom_core import InvalidInputError
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import redact
from taskloom_core.store.embedded import embedded_server


@click.group()
def server() -> None:
    """The embedded Redis, which starts when first needed and runs until stopped."""


@server.command()
@options.json_flag
@options.with_settings
def status(settings: Settings, as_json: bool) -> None:
    """Say whether it runs, and where its data is. Exits with 1 if it does not."""
    running, directory = embedded_server.is_running(settings.data_directory), settings.data_directory
    if as_json:
        terminal.print_json({"running": running, "dataDir": str(directory), "url": embedded_server.url(directory)})
    else:
        terminal.say(f"The embedded server is {'running' if running else 'not running'}. Its data is in {directory}.")
        if settings.redis_url:
            terminal.say(f"It is not in use: the settings name {redact(settings.redis_url)}.")
    raise SystemExit(not running)


@server.command()
@options.with_settings
def stop(settings: Settings) -> None:
    """Stop it. Its data stays. A running worker or gateway starts it again."""
    terminal.say("Stopped." if embedded_server.stop(settings.data_directory) else "It was not running.")


@server.command()
@options.with_settings
def url(settings: Settings) -> None:
    """Start it if need be and print its URL, as `rq info --url` takes it."""
    if settings.redis_url:
        raise InvalidInputError(f"The embedded server is not in use: the settings name {redact(settings.redis_url)}.")
    terminal.say(embedded_server.ensure(settings.data_directory))
