"""Whether this process was started, however indirectly, by a task's handler."""

import os
from contextlib import suppress

import psutil

CHILD_MODULE = "taskloom_workers.supervisor.child_main"


def is_inside_task() -> bool:
    """The ancestors are asked too, since some MCP clients give their servers an empty environment."""
    if "TASK_KEY" in os.environ:
        return True
    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error):
            if CHILD_MODULE in ancestor.cmdline() or "TASK_KEY" in ancestor.environ():
                return True
    return False
