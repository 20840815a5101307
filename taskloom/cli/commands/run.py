"""`taskloom run`: submit a plan, work on it and watch it."""

import logging
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from taskloom.cli import arguments, options, terminal, watching
from taskloom.cli.local_workers import local_workers
from taskloom_core import ConflictError, NotFoundError, Orchestrator, Plan, logs
from taskloom_core.projects.settings import Settings

_ENDED = ("completed", "failed", "cancelled", "skipped")


def _refuse_if_ended(tasks: Orchestrator, plan: Plan, inputs: dict[str, str], as_json: bool) -> None:
    try:
        earlier = tasks.status(plan.group_id, container_result=as_json) if plan.group_id else None
    except NotFoundError:
        return
    if earlier and earlier.group_id == plan.group_id and earlier.outcome in _ENDED:
        tasks.submit(plan, inputs=inputs)  # refuses another plan of that name, or another checkout's, with that reason
        if as_json:
            terminal.print_json(earlier.dump() | {"created": False})
        raise ConflictError(terminal.not_run_again(earlier))


@click.command()
@arguments.plan
@arguments.inputs_flag
@arguments.again_flag
@options.workers_flag(1)
@options.worker_flags
@click.option("--json", "as_json", is_flag=True, help="Print the final status as JSON.")
@options.with_settings
def run(
    settings: Settings, plan: Path, inputs: dict[str, str], again: bool, workers: int, concurrency: int, as_json: bool
) -> None:
    """Submit a JSON or YAML plan, run it on workers and show its progress.

    Exits with 0 if it completed, 1 if it did not, and 2 for bad input. Ctrl-C leaves the plan stored.
    A named plan that was interrupted carries on. One that had already ended is not run, and exits with 1.
    """
    checked = Plan.read(plan)
    logs.configure(settings.log_format, logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as resources:
        tasks = resources.enter_context(Orchestrator.from_settings(settings, via="cli"))
        if notice := tasks.upgrade_notice():
            terminal.warn(notice)
        if not again:  # before there are workers, which may finish a plan that is being carried on
            _refuse_if_ended(tasks, checked, inputs, as_json)
        pool = resources.enter_context(
            local_workers(settings, workers, concurrency, mcp_patience=None, refuses_rivals=True)
        )
        feed = tasks.feed()
        group = tasks.submit(checked, inputs=inputs, again=again)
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
        status = tasks.status(group.group_id, container_result=as_json)
    if as_json:
        terminal.print_json(status.dump())
    else:
        terminal.print_outcome(status)
    raise SystemExit(status.outcome != "completed")
