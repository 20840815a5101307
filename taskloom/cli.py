"""The `taskloom` command."""

import click

from taskloom.commands import options, run, services


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="taskloom")
@options.settings_flags
def main() -> None:
    """Plan work as graphs of tasks, and have workers, agents and people do it."""


for command in (run.run, services.worker, services.mcp, services.server):
    main.add_command(command)
