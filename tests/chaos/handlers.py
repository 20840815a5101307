"""Handlers that keep a record of every run, in one file whose order is the order of events."""

import asyncio
import ctypes
import json
import multiprocessing
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from taskloom import TaskContext, handler


def note(event, directory=".", **details):
    with Path(directory, "runs").open("ab", buffering=0) as record:
        record.write(json.dumps({"event": event, "at": time.time(), "pid": os.getpid(), **details}).encode() + b"\n")


def entries(directory="."):
    path = Path(directory, "runs")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def begin(task, attempt):
    """A name for this run, which is also its result."""
    run = os.urandom(6).hex()
    note("start", task=task, attempt=attempt, run=run)
    return run


@handler
def step(i: int, context: TaskContext) -> str:
    run = begin(context.task_id, context.attempt)
    note("saw", task=context.task_id, run=run, results=context.results)
    time.sleep(float(os.environ["STEP_SECONDS"]) * (0.5 + i % 11 / 10))
    note("end", task=context.task_id, run=run)
    return run


@handler
def hold(until: str, context: TaskContext) -> Any:
    """Run until a file of this name exists, or the worker says to stop."""
    run = begin(context.task_id, context.attempt)
    while not Path(until).exists() and not context.cancelled:
        time.sleep(0.02)
    note("stopped" if context.cancelled else "end", task=context.task_id, run=run)


@handler
async def hold_async(until: str, context: TaskContext) -> Any:
    run = begin(context.task_id, context.attempt)
    try:
        while not Path(until).exists():
            await asyncio.sleep(0.02)
    finally:
        note("stopped" if context.cancelled else "end", task=context.task_id, run=run)


@handler
def deaf(context: TaskContext) -> None:
    begin(context.task_id, context.attempt)
    time.sleep(3600)


def keep_writing(task, attempt, run):
    while True:
        note("beat", task=task, attempt=attempt, run=run)
        time.sleep(0.1)


@handler
def misbehave(how: str, context: TaskContext) -> None:
    marks = context.task_id, context.attempt, begin(context.task_id, context.attempt)
    if how == "crashes":
        ctypes.string_at(0)
    elif how == "leaves a thread":
        threading.Thread(target=keep_writing, args=marks).start()
    elif how == "leaves a fork":
        multiprocessing.get_context("fork").Process(target=keep_writing, args=marks).start()
    while how == "is deaf":
        with suppress(BaseException):
            keep_writing(*marks)
    keep_writing(*marks)


@handler
async def misbehave_async(how: str, context: TaskContext) -> None:
    marks = context.task_id, context.attempt, begin(context.task_id, context.attempt)
    keep_writing(*marks) if how == "blocks the loop" else await asyncio.to_thread(keep_writing, *marks)
