"""Handlers for the tests. They keep their own record, in the working directory, of what ran."""

import asyncio
import ctypes
import multiprocessing
import os
import re
import signal
import subprocess
import threading
import time
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from taskloom import PermanentError, RetryAfter, Subtasks, TaskContext, handler


def note(event, name):
    with Path("record").open("a") as record:
        record.write(f"{event} {name} {os.getpid()}\n")


@handler
def step(i: int) -> int:
    """Record that it ran."""
    note("start", i)
    time.sleep(float(os.environ.get("STEP_SECONDS", 0)))
    note("end", i)
    return i


@handler
def echo(value: Any = None) -> Any:
    return value


@handler
async def echo_async(value: Any = None) -> Any:
    return value


@handler
def gate(name: str) -> str:
    """Block until a file of this name exists."""
    note("start", name)
    while not Path(name).exists():
        time.sleep(0.01)
    note("end", name)
    return name


@handler
async def gate_async(name: str) -> str:
    note("start", name)
    try:
        while not Path(name).exists():
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note("cancelled", name)
        raise
    note("end", name)
    return name


@handler
def polite(name: str, context: TaskContext) -> None:
    note("start", name)
    while not context.cancelled:
        time.sleep(0.01)
    note("cancelled", name)


@handler
async def hog() -> None:
    """Hold the interpreter, so that nothing else in the process can run."""
    re.match(r"(a+)+$", "a" * 100 + "b")


@handler
def flaky(failures: int, context: TaskContext) -> dict[str, Any]:
    note("start", context.key)
    if context.attempt <= failures:
        raise ValueError(f"attempt {context.attempt} broke")
    return {"attempt": context.attempt}


@handler
def ends(how: str, context: TaskContext) -> Any:
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "exit":
        raise SystemExit(3)
    if how == "permanent":
        raise PermanentError("no such customer")
    if how == "later" and context.attempt == 1:
        raise RetryAfter(500, "rate limited")
    return {"object": object(), "nan": float("nan"), "huge": "x" * 2_000_000}.get(how, how)


class Parcel(BaseModel):
    weight: float


@handler(name="typed.v2")
def typed(day: date, parcel: Parcel, copies: int = 2) -> dict[str, Any]:
    return {"weekday": day.weekday(), "weight": parcel.weight * copies, "day": day}


@handler
def introspect(context: TaskContext) -> dict[str, Any]:
    context.note("half way")
    context.note("0123456789" * 900)
    context.progress(0.5)
    return {"title": context.task.title, "id": context.task_id, "results": context.results}


@handler
def expand(subtasks: list[dict[str, Any]]) -> Subtasks:
    return Subtasks(subtasks)


@handler
def deaf(name: str) -> None:
    """Wait in C, where no exception can reach it."""
    note("start", name)
    threading.Event().wait()


@handler
async def blocks_loop(name: str) -> None:
    gate(name)


@handler
async def gate_on_thread(name: str, is_deaf: bool = False) -> None:
    await asyncio.to_thread(deaf if is_deaf else gate, name)


@handler
def leaves_running(name: str, what: str) -> None:
    note("start", name)
    if what == "thread":
        threading.Thread(target=gate, args=[f"{name}.offspring"]).start()
    elif what == "fork":
        multiprocessing.get_context("fork").Process(target=gate, args=[f"{name}.offspring"]).start()
    else:
        subprocess.run(f"sleep 600 & echo start {name}.offspring $! >> record; wait", shell=True)
    gate(f"{name}.itself")


@handler
def reports_then_gate(name: str, context: TaskContext) -> None:
    gate(f"{name}.before")
    context.progress("working")
    context.note("working")
    gate(name)


@handler
def crash_at_gate(name: str) -> None:
    gate(name)
    ctypes.string_at(0)
