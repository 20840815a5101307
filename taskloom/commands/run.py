"""`taskloom run`: submit a plan, work on it and watch it."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from orchestrator import Orchestrator, logs
from orchestrator.feed import Feed
from orchestrator.settings import Settings
from taskloom import terminal, watching
from taskloom.commands import arguments, options
from taskloom.commands.services import local_workers


@click.command()
@arguments.plan
@options.workers_flag(1)
@options.worker_flags
@click.option("--json", "as_json", is_flag=True, help="Print the final status as JSON.")
@options.with_settings
def run(settings: Settings, plan: Path, workers: int, concurrency: int, as_json: bool) -> None:
    """Submit a JSON or YAML plan, run it on workers and show its progress.

    Exits with 0 if it completed, 1 if it did not, and 2 for bad input. Ctrl-C leaves the plan stored.
    """
    from orchestrator import planfile

    checked = planfile.read(plan)
    logs.configure(settings.log_format, logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        Orchestrator.from_settings(settings) as tasks,
        local_workers(settings, workers, concurrency, mcp_patience=None) as pool,
    ):
        feed = Feed(tasks.engine)
        group = tasks.submit(checked)
        titles = dict(zip(group.task_ids, (subtask.title for subtask in checked.subtasks), strict=True))
        watcher = watching.Watcher(tasks, group.group_id, feed, sys.stderr if as_json else sys.stdout, titles)
        with suppress(KeyboardInterrupt):
            watcher.follow(pool.check if pool else None)
            if pool:
                pool.shut_down()
                if not pool.join(2):
                    terminal.warn(
                        "The plan has stopped. Finishing other tasks that its workers took; Ctrl-C gives them back."
                    )
                    pool.join()
        if pool:
            pool.close()
        status = tasks.status(group.group_id)
    if as_json:
        terminal.print_json(status.dump())
    else:
        terminal.print_outcome(status)
    raise SystemExit(status.outcome != "completed")
