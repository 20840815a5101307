"""The `taskloom` command."""

import click

from taskloom.commands import changing, init, looking, options, run, services, serving, upkeep, workspaces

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
    *(init.init, run.run, services.worker, services.mcp, services.server, serving.serve, serving.token),
    *(looking.status, looking.list_tasks, looking.show, looking.graph, looking.context),
    *(upkeep.import_data, upkeep.export, upkeep.prune, upkeep.doctor, workspaces.list_workspaces),
    *(changing.submit, changing.add, changing.done, changing.retry, changing.cancel, changing.verify, changing.delete),
):
    main.add_command(command)
