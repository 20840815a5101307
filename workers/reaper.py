"""Kills the process groups that a process leaves behind, however that process ends.

It is a small process of its own, which reads "+GROUP" and "-GROUP" lines until its input closes.
A group is its id, or the path of a file that holds that.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def kill_group(group: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


@cache
def _reaper(_owner: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-I", "-S", __file__]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
    )


def _send(line: str) -> None:
    if pipe := _reaper(os.getpid()).stdin:
        with suppress(BrokenPipeError):
            pipe.write(line.encode())


def watch(group: int | str) -> None:
    _send(f"+{group}\n")


def forget(group: int | str) -> None:
    _send(f"-{group}\n")


def _reap() -> None:
    groups: set[str] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(line[1:-1])
    for group in groups:
        with suppress(OSError, ValueError):
            kill_group(int(group if group.isdecimal() else Path(group).read_text()))
            if not group.isdecimal():
                Path(group).unlink()


if __name__ == "__main__":
    _reap()
