"""What the commands that run a gateway share: their flags and their event loop."""

import math
import sys
from collections.abc import Coroutine
from typing import Any

import click

from taskloom_mcp.limits import MAX_WAIT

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
