"""The commands that keep running, and the embedded server's."""

import logging
import math
import signal
import socket
import sys
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from taskloom.cli import options, terminal
from taskloom_core import InvalidInputError, Orchestrator, TaskloomError
from taskloom_core.projects.settings import Settings
from taskloom_core.store.connection import redact
from taskloom_core.store.embedded import embedded_server
from taskloom_mcp.toolsets import MAX_WAIT, load

if TYPE_CHECKING:
    from taskloom_workers.supervisor.pool import Pool

log = logging.getLogger("taskloom")

toolsets_flag = click.option(
    "--toolsets", default="tasks", show_default=True, metavar="NAMES", help="Names with commas between, or all."
)


def _a_number(_context: click.Context, _flag: click.Parameter, seconds: float) -> float:
    if math.isnan(seconds):  # which every range lets through
        raise click.BadParameter("Give a number of seconds.")
    return seconds


max_wait_flag = click.option(
    "--max-wait",
    type=click.FloatRange(0, 600),
    default=MAX_WAIT,
    show_default=True,
    callback=_a_number,
    metavar="SECONDS",
    help="The longest that a tool call waits. Set it below the client's timeout.",
)


def run_loop(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        import asyncio as loop
    else:
        import uvloop as loop
    loop.run(main)


def _require_unix() -> None:
    if sys.platform == "win32":
        raise InvalidInputError("Workers need Linux or macOS. Run them in WSL or a container, on the same Redis.")


def _pool(settings: Settings, processes: int, slots: int, **how: float | None) -> "Pool":
    _require_unix()
    from taskloom_workers.supervisor.pool import Pool

    return Pool(settings, processes, slots, **how)


def _wants_workers(settings: Settings, processes: int) -> bool:
    if processes and not settings.has_handlers:
        log.warning("No handlers are set up, so no workers were started.")
    return bool(processes and settings.has_handlers)


@contextmanager
def local_workers(settings: Settings, processes: int, slots: int, **how: float | None) -> "Iterator[Pool | None]":
    with _pool(settings, processes, slots, **how) if _wants_workers(settings, processes) else nullcontext() as pool:
        yield pool


@click.command()
@options.worker_flags
@click.option("--processes", type=click.IntRange(1, 256), default=1, show_default=True, help="Workers to run.")
@click.option(
    "--grace", type=click.FloatRange(0, 86_400), metavar="SECONDS", help="Give tasks back this long after SIGTERM."
)
@click.option("--check", is_flag=True, help="Only exit with 0 if a worker on this host is alive, as a health check.")
@options.log_flags
@options.with_settings
def worker(
    settings: Settings, concurrency: int, processes: int, grace: float | None, check: bool, verbose: bool
) -> None:
    """Run handlers for tasks that name them.

    The first Ctrl-C or SIGTERM lets running tasks finish. The second gives them back for other workers.
    """
    if check:
        with Orchestrator.from_settings(settings) as tasks:
            raise SystemExit(not any(worker.host == socket.gethostname() for worker in tasks.workers()))
    options.start_logging(settings, verbose)
    pool = _pool(settings, processes, concurrency)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: pool.ask_to_stop(grace))
    with pool:
        pool.join()


@click.command()
@toolsets_flag
@max_wait_flag
@options.workers_flag(0)
@options.worker_flags
@options.log_flags
@options.with_settings
def mcp(settings: Settings, toolsets: str, max_wait: float, workers: int, concurrency: int, verbose: bool) -> None:
    """Serve MCP over stdio. This is the command for an MCP client's configuration."""
    import os

    from taskloom_mcp.transports import stdio
    from taskloom_workers.supervisor import detached
    from taskloom_workers.supervisor.ancestry import is_inside_task

    options.start_logging(settings, verbose)
    chosen, inside_task = load(toolsets, max_wait), is_inside_task()
    with ExitStack() as resources:
        if inside_task and workers:  # they would take unrelated tasks, and end with this one
            log.info("No workers were started, since a task started this gateway.")
        elif _wants_workers(settings, workers):
            try:
                _require_unix()
                resources.enter_context(detached.pool(settings, workers, concurrency))
            except TaskloomError as error:  # the agent can still plan, and is told that no worker is live
                log.error("No workers were started. %s", error)

        def stop(*_: object) -> None:  # calls in flight hold threads that can't be interrupted
            resources.close()
            os._exit(0)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        run_loop(stdio.serve(settings, chosen, resources, inside_task=inside_task))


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
