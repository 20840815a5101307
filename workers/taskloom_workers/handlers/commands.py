"""Programs as handlers. There is no shell, and nothing that a command starts outlives its attempt."""

import asyncio
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from pydantic_core import from_json

from taskloom_core.model import limits
from taskloom_core.projects.settings import Command
from taskloom_workers.handlers import environment
from taskloom_workers.handlers.command_templates import Template
from taskloom_workers.handlers.outcomes import HandlerError, PermanentError, ReportedFailureError
from taskloom_workers.handlers.runnable import Runnable
from taskloom_workers.runtime.context import TaskContext
from taskloom_workers.supervisor import reaper

# From the end of each stream. Together they fit a result even if every byte must be escaped.
_KEPT_OUTPUT, _KEPT_ERRORS = 128 * 1024, 32 * 1024
_SHOWN_BYTES = 3_000  # in progress and in errors
_FEEDBACK_CHARACTERS = 30_000
_PROGRESS_EVERY = 0.5
_TERM_SECONDS = 1.0  # between SIGTERM and SIGKILL; less than a handler's grace


class _Tail:
    def __init__(self, most: int) -> None:
        self._most, self._data, self.total = most, bytearray(), 0

    def add(self, data: bytes) -> None:
        self.total += len(data)
        self._data += data[-self._most :]
        del self._data[: -self._most]

    @property
    def is_whole(self) -> bool:
        return self.total <= self._most

    def text(self) -> str:
        return self._data.decode(errors="replace")

    def fields(self, name: str) -> dict[str, Any]:
        """A part goes under another name, so that no later task takes it for the whole."""
        return {name: self.text()} if self.is_whole else {f"{name}Tail": self.text(), f"{name}Bytes": self.total}


class _Run(asyncio.SubprocessProtocol):
    def __init__(self, command: Command) -> None:
        self._most = command.max_output_bytes
        self.stdout = _Tail(limits.JSON_BYTES if command.output == "json" else _KEPT_OUTPUT)
        self.stderr, self.both = _Tail(_KEPT_ERRORS), _Tail(_SHOWN_BYTES)
        self.exited, self.drained, self.over = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._open = {1, 2}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self.stdout if fd == 1 else self.stderr).add(data)
        self.both.add(data)
        if self.flooded:
            self.over.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open.discard(fd)
        if not self._open:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()

    @property
    def flooded(self) -> bool:
        return self.both.total > self._most


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def _execute(
    command: Command, argv: list[str], stdin: str | None, env: dict[str, str], context: TaskContext
) -> tuple[int, _Run]:
    try:
        transport, run = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Run(command),
            *argv,
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            cwd=command.cwd,
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        problem = f'Can\'t run "{argv[0]}" in {command.cwd}: {error.strerror}.'
        if isinstance(error, FileNotFoundError) and "/" not in argv[0] and Path(command.cwd).is_dir():
            problem = f"Can't run \"{argv[0]}\": it is not on the worker's PATH. Give its path, and restart the worker."
        lasting = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
        raise (PermanentError if lasting else HandlerError)(problem) from None
    group, shown = transport.get_pid(), 0
    reaper.watch(group)
    try:
        pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        if stdin is not None and not pipe.is_closing():
            pipe.write(stdin.encode())
            pipe.close()
        while not await _within(_PROGRESS_EVERY, run.over):
            if shown != run.both.total:
                shown = run.both.total
                context.progress(run.both.text())
    finally:
        if not run.exited.is_set():
            reaper.kill_group(group, signal.SIGTERM)
            await _within(_TERM_SECONDS, run.exited)
        reaper.kill_group(group)
        reaper.forget(group)
        await run.exited.wait()
        await _within(0.5, run.drained)  # a daemon that left the group may hold the pipes for ever
        transport.close()
        if shown or context.cancelled:
            context.progress(run.both.text())
    return transport.get_returncode() or 0, run


def _result(command: Command, code: int, run: _Run) -> dict[str, Any]:
    program, tail = command.argv[0], run.both.text().strip()
    if run.flooded:
        raise PermanentError(
            f"{program} was stopped after printing more than {command.max_output_bytes:,} bytes. "
            "Have it write to a file, or raise the command's max_output_bytes."
        )
    if code:
        ending = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        lines = tail.split("\n")  # tools often end with advice, after the line that says what is wrong
        last = next((line for line in reversed(lines) if re.search("(?i)error|fail", line)), lines[-1]).strip()[:200]
        raise ReportedFailureError(
            f"{program} {ending}" + (f": {last}" if last else ".") + (f"\n\n{tail}" if tail != last else "")
        )
    result: dict[str, Any] = {"exitCode": code} | run.stdout.fields("output")
    if command.output == "json":
        if not run.stdout.is_whole:
            raise PermanentError(
                f"{program} printed {run.stdout.total:,} bytes of JSON, and the limit is {limits.JSON_BYTES:,}."
            )
        try:
            result["output"] = from_json(run.stdout.text().removeprefix("\ufeff"), allow_inf_nan=False)
        except ValueError as error:
            raise PermanentError(f"What {program} printed is not JSON: {error}.\n\n{tail}") from None
    return result | (run.stderr.fields("stderr") if run.stderr.total else {})


def _feedback(context: TaskContext) -> str:
    """The latest that fits an environment variable."""
    entries = (f"{one.question}\n{one.text}" if one.question else one.text for one in context.feedback)
    return "\n\n".join(entries).replace("\0", "")[-_FEEDBACK_CHARACTERS:]


def runnable(name: str, command: Command, inherited: dict[str, str]) -> Runnable:
    template, env = Template(name, command), inherited | environment.expanded(command.env)

    async def call(params: dict[str, Any], context: TaskContext) -> dict[str, Any]:
        about = {"TASK_ID": context.task_id, "TASK_ATTEMPT": str(context.attempt), "TASK_KEY": context.key}
        about["TASK_FEEDBACK"] = await asyncio.to_thread(_feedback, context) if context.has_feedback else ""
        return _result(command, *await _execute(command, *template.fill(params), env | about, context))

    # Not its arguments, which may hold the operator's secrets.
    description = command.description or f"Runs {shlex.quote(command.argv[0])}. Its result has exitCode and output."
    return Runnable(
        name,
        "command",
        description,
        template.parameters(),
        call,
        True,
        command.timeout,
        command.max_attempts,
        str(Path(command.cwd).resolve()),
    )
