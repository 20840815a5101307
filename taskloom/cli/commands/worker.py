"""`taskloom worker`."""

import signal
import socket
from contextlib import suppress

import click

from taskloom.cli import options
from taskloom.cli.local_workers import new_pool
from taskloom_core import Orchestrator, UnavailableError
from taskloom_core.projects.settings import Settings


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
    with suppress(UnavailableError):  # the pool says so itself
        options.open_server(settings).close()
    pool = new_pool(settings, processes, concurrency)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: pool.ask_to_stop(grace))
    with pool:
        pool.join()
