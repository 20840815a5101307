"""How an operation is written free of I/O: as a generator that yields calls, and is sent each one's reply.

A driver makes the calls, and raises a call's error at its `yield`. engine.py has the one that blocks, and
async_engine.py the one for asyncio.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import redis

T = TypeVar("T")
Command = tuple[str | bytes, ...]


@dataclass(slots=True)
class RunLua:
    """An FCALL, EVAL or EVALSHA of the engine. Its reply is bytes."""

    command: Command


@dataclass(slots=True)
class AskRedis:
    """One plain command. `ask` is given the driver's client, so it must return that client's reply untouched."""

    ask: Callable[[redis.Redis], Any]


@dataclass(slots=True)
class Sleep:
    seconds: float


@dataclass(slots=True)
class Block:
    """Work that has no asyncio form, such as starting a process. `work` is given a blocking engine.

    The asyncio driver runs it on a thread, unless it `is_brief`.
    """

    work: Callable[[Any], Any]
    is_brief: bool = False


Call: TypeAlias = RunLua | AskRedis | Sleep | Block
Steps: TypeAlias = Generator[Call, Any, T]


def only(call: Call) -> Steps[Any]:
    return (yield call)
