"""The driver that blocks. See steps.py."""

import time
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, TypeVar

import redis
from pydantic_core import from_json

from taskloom_core.projects.places import NOWHERE, Place
from taskloom_core.store import migrations
from taskloom_core.store.connection import Server
from taskloom_core.store.protocol import RESULT, Event, Store
from taskloom_core.store.request_ids import Request
from taskloom_core.store.steps import AskRedis, Block, Call, Command, RunLua, Steps, only

P = ParamSpec("P")
T = TypeVar("T")

PATIENCE = 15.0  # seconds for which a call is repeated while Redis is away


class Engine:
    """Runs steps on one workspace. Safe to share between threads."""

    # Repair is built on this class, so the package's __init__ supplies it.
    repair: ClassVar[Callable[["Engine"], None]]

    def __init__(self, server: Server, workspace: str, patience: float = PATIENCE, place: Place = NOWHERE) -> None:
        self.store = Store(server, workspace, patience, place)
        self.server, self.redis, self.workspace, self.place = server, server.redis, workspace, place
        self.prefix = self.store.prefix

    @property
    def patience(self) -> float:
        return self.store.patience

    @patience.setter
    def patience(self, seconds: float) -> None:
        self.store.patience = seconds

    def run(self, steps: Steps[T]) -> T:
        return self._carry_on(steps, steps.send, None)

    def _carry_on(self, steps: Steps[T], resume: Callable[[Any], Call], outcome: Any) -> T:
        while True:
            try:
                call = resume(outcome)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                outcome = None  # an error that this frame kept would be in a cycle with its own traceback
            try:
                resume, outcome = steps.send, self._make(call)
            except BaseException as error:
                resume, outcome = steps.throw, error

    def _make(self, call: Call) -> Any:
        if isinstance(call, RunLua):
            return self.run_lua(call.command)
        if isinstance(call, Block):
            return call.work(self)
        if isinstance(call, AskRedis):
            return call.ask(self.redis)
        return time.sleep(call.seconds)

    def run_lua(self, command: Command) -> bytes:
        return self.server.execute(command)

    def migrate(self) -> bool:
        """Bring the workspace to our format. Returns whether it must then be repaired."""
        return migrations.run(self)

    def send(self, function: str, name: str, payload: bytes, *request: str) -> Any:
        """`Store.send` for the workers' hot path. It makes the first call itself, and needs no steps for a result."""
        outcome: bytes | redis.RedisError
        try:
            outcome = self.run_lua(self.store.command(function, name, payload, *request))
            if outcome[:1] == RESULT:
                return from_json(outcome[1:])
        except redis.RedisError as error:
            outcome = error
        next(steps := self.store.send(function, name, payload, *request))  # the call that has just been made
        return self._carry_on(steps, steps.send if isinstance(outcome, bytes) else steps.throw, outcome)

    def read(self, name: str, args: dict[str, Any]) -> Any:
        return self.run(self.store.read(name, args))

    def write(self, name: str, args: dict[str, Any], request: Request | None = None) -> Any:
        return self.run(self.store.write(name, args, request))

    def events(self, after: str, seconds: float, most: int = 100) -> list[Event]:
        return self.run(self.store.events(after, seconds, most))

    def persist(self, action: Callable[..., T], *arguments: object) -> T:
        """Run something that is safe to repeat until Redis answers, or patience runs out."""
        return self.run(self.store.persist(partial(with_engine, lambda _: action(*arguments))))

    def announce(self, topic: str) -> None:
        """Add an event that has no tasks, and this topic as its one group."""
        self.write("announce", {"topic": topic})

    def workspaces(self) -> list[str]:
        """Every workspace on this server that has been written to."""
        names: Any = self.persist(lambda: self.redis.smembers("taskloom-workspaces"))
        return sorted(name.decode() for name in names)

    def latest_event(self) -> str:
        return str(self.read("latest_event", {})["id"])


def with_engine(work: Callable[[Engine], T]) -> Steps[T]:
    """Blocking code as one step of an operation. See `Block`."""
    return only(Block(work))


class Runnable(Generic[P, T]):
    """Decorates steps that blocking code needs too: `sweep(engine)` runs what `sweep.steps(store)` gives."""

    def __init__(self, steps: Callable[Concatenate[Store, P], Steps[T]]) -> None:
        self.steps = steps
        update_wrapper(self, steps)

    def __call__(self, engine: Engine, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return engine.run(self.steps(engine.store, *args, **kwargs))


def blocking(operation: Callable[Concatenate[Any, P], Steps[T]]) -> Callable[Concatenate[Any, P], T]:
    """A method that runs an operation. Its class keeps the `operations` and the `engine` to run them on."""

    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        engine: Engine = self.engine
        return engine.run(operation(self.operations, *args, **kwargs))

    update_wrapper(method, operation)
    return method
