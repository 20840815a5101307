"""The `taskloom` command."""

import click

from taskloom.cli import options
from taskloom.cli.commands import (
    admin,
    change_tasks,
    events,
    init,
    mcp,
    people,
    run,
    schedule,
    serve,
    server,
    show_tasks,
    worker,
    workspaces,
)

_COMPLETION = """\b
For shell completion, add one of these to your shell's startup file:
  eval "$(_TASKLOOM_COMPLETE=bash_source taskloom)"
  eval "$(_TASKLOOM_COMPLETE=zsh_source taskloom)"
  _TASKLOOM_COMPLETE=fish_source taskloom | source"""


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}, epilog=_COMPLETION)
@click.version_option(package_name="taskloom")
@options.settings_flags
def main() -> None:
    """Plan work as graphs of tasks, and have workers, agents and people do it."""


for command in (
    *(init.init, run.run, worker.worker, mcp.mcp, server.server, serve.serve, serve.token),
    *(show_tasks.status, show_tasks.list_tasks, show_tasks.show, show_tasks.graph, show_tasks.context),
    *(people.inbox, people.answer, schedule.schedule, events.events),
    *(admin.import_data, admin.export, admin.prune, admin.doctor, workspaces.list_workspaces),
    *(
        change_tasks.submit,
        change_tasks.add,
        change_tasks.done,
        change_tasks.retry,
        change_tasks.cancel,
        change_tasks.skip,
        change_tasks.signal,
        change_tasks.verify,
        change_tasks.delete,
    ),
):
    main.add_command(command)
