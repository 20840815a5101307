"""The benchmarks' handlers. The first three leave the same trace as the peers' tasks: a line as each ends."""

import asyncio
import os
from typing import Any

from taskloom import handler

TRACE = os.open("trace", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def _trace(i: int) -> int:
    os.write(TRACE, f"{i}\n".encode())
    return i


@handler
async def noop(i: int) -> int:
    return _trace(i)


@handler
def noop_sync(i: int) -> int:
    return _trace(i)


@handler
async def nap(i: int, seconds: float) -> int:
    await asyncio.sleep(seconds)
    return _trace(i)


@handler
async def echo(i: int, payload: Any) -> Any:
    return payload
