"""The driver for asyncio. See steps.py."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, TypeVar

import redis.asyncio

from taskloom_core.store.engine import Engine
from taskloom_core.store.protocol import AWAY
from taskloom_core.store.steps import AskRedis, Block, Call, RunLua, Sleep, Steps

P = ParamSpec("P")
T = TypeVar("T")


class AsyncEngine:
    """Runs steps on one event loop. `blocking` is for the same keys, and does the work that has no asyncio form."""

    def __init__(self, blocking: Engine, client: redis.asyncio.Redis) -> None:
        self.blocking, self.store = blocking, blocking.store
        self.redis: Any = client

    async def run(self, steps: Steps[T]) -> T:
        """A cancellation is raised within the steps, like any error, so that they can clean up."""
        resume: Callable[[Any], Call] = steps.send
        outcome = None
        while True:
            try:
                call = resume(outcome)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                outcome = None  # an error that this frame kept would be in a cycle with its own traceback
            try:
                resume, outcome = steps.send, await self._make(call)
            except (Exception, asyncio.CancelledError) as error:
                resume, outcome = steps.throw, error

    async def _make(self, call: Call) -> Any:
        try:
            match call:
                case RunLua(command):
                    return await self.redis.execute_command(*command)
                case AskRedis(ask):
                    return await ask(self.redis)
                case Sleep(seconds):
                    return await asyncio.sleep(seconds)
                case Block(work, is_brief):
                    return work(self.blocking) if is_brief else await asyncio.to_thread(work, self.blocking)
        except AWAY:
            # The idle connections are likely to be broken too, or to reach a primary that has been demoted.
            await self.redis.connection_pool.disconnect(inuse_connections=False)
            raise

    async def close(self) -> None:
        await self.redis.aclose(close_connection_pool=True)
        self.blocking.server.close()


def awaitable(
    operation: Callable[Concatenate[Any, P], Steps[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """An async method that runs an operation. Its class keeps the `operations` and the `engine` to run them on."""

    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        engine: AsyncEngine = self.engine
        return await engine.run(operation(self.operations, *args, **kwargs))

    update_wrapper(method, operation)
    return method
