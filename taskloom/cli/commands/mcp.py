"""`taskloom mcp`."""

import logging
import os
import signal
import threading
import time
from contextlib import ExitStack, suppress

import click

from taskloom.cli import options
from taskloom.cli.gateway_options import max_wait_flag, run_loop, toolsets_flag
from taskloom.cli.local_workers import require_unix, wants_workers
from taskloom_core import TaskloomError, UnavailableError
from taskloom_core.projects.settings import Settings
from taskloom_mcp.toolsets import load

log = logging.getLogger("taskloom")


def _once_it_has_handlers(settings: Settings) -> Settings:
    while not settings.has_handlers:
        time.sleep(1)
        with suppress(TaskloomError):
            settings = settings.reread()
    return settings


@click.command()
@toolsets_flag
@max_wait_flag
@options.workers_flag(0)
@options.worker_flags
@options.log_flags
@options.with_settings
def mcp(settings: Settings, toolsets: str, max_wait: float, workers: int, concurrency: int, verbose: bool) -> None:
    """Serve MCP over stdio. This is the command for an MCP client's configuration."""
    from taskloom_mcp.transports import stdio
    from taskloom_workers.supervisor import detached
    from taskloom_workers.supervisor.ancestry import is_inside_task

    options.start_logging(settings, verbose)
    server = None
    with suppress(UnavailableError):  # the gateway starts anyway, and says so to each caller
        server = options.open_server(settings)
    chosen, inside_task = load(toolsets, max_wait), is_inside_task()
    with ExitStack() as resources:

        def start_workers(settings: Settings) -> None:
            try:
                require_unix()
                resources.enter_context(detached.pool(settings, workers, concurrency))
            except TaskloomError as error:  # the agent can still plan, and is told that no worker is live
                log.error("No workers were started. %s", error)

        if inside_task and workers:  # they would take unrelated tasks, and end with this one
            log.info("No workers were started, since a task started this gateway.")
        elif workers and settings.file and not (settings.has_handlers or settings.redis_url):
            log.info("Workers will start once %s has a handler.", settings.file)
            threading.Thread(target=lambda: start_workers(_once_it_has_handlers(settings)), daemon=True).start()
        elif wants_workers(settings, workers):
            start_workers(settings)

        def stop(*_: object) -> None:  # calls in flight hold threads that can't be interrupted
            resources.close()
            os._exit(0)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        run_loop(stdio.serve(settings, server, chosen, resources, inside_task=inside_task))
