"""What a toolset is made of: a model for each tool's arguments, and a function from them to its reply."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints

import mcp_types as types
from pydantic import BaseModel, ConfigDict

from taskloom_core import InvalidInputError, Orchestrator, TaskloomError
from taskloom_core.model import references
from taskloom_core.model.field_types import Via
from taskloom_core.model.inputs import Input
from taskloom_core.model.parsing import Schema, parse, schema_of
from taskloom_core.reading import task_keys
from taskloom_core.serving.tokens import Identity
from taskloom_core.todos.private_lists import Kind, Space
from taskloom_mcp.limits import MAX_WAIT
from taskloom_mcp.threads import Threads
from taskloom_mcp.tools.arguments import Arguments, meant, without_fillers
from taskloom_mcp.tools.cancellation import CancelNotice
from taskloom_mcp.tools.replies import MOST_BYTES
from taskloom_mcp.tools.replies import Reply as Reply
from taskloom_mcp.workspaces import Workspace

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])
# A tool that "writes" only adds. One that can also overwrite or remove something "destroys".
Effect = Literal["reads", "writes", "destroys"]

# Limits are enforced, and named when broken. Publishing them would only lengthen every model's prompt.
_PUBLISHED = {"type", "description", "enum", "default", "properties", "required", "items"}


class ForbiddenError(TaskloomError):
    """The caller's token does not allow this."""


class NoArguments(Input):
    pass


class SnakeCase(Input):
    """For tools whose arguments are spelt like_this."""

    model_config = ConfigDict(alias_generator=None)


def required(value: T | None, name: str) -> T:
    """For a tool with several actions, which need different arguments."""
    if value is None:
        raise InvalidInputError(f"{name} is required for that.")
    return value


async def _report_nothing(_done: float, _total: float, _message: str) -> None:
    pass


@dataclass
class Call:
    """Who is calling, and what a tool can use on their behalf."""

    identity: Identity
    workspace: Workspace
    report: Callable[[float, float, str], Awaitable[None]] = _report_nothing
    via: Via = "mcp"
    cancel_notice: CancelNotice | None = None
    max_wait: float = MAX_WAIT
    given: Any = None  # the arguments as they came

    @cached_property
    def tasks(self) -> Orchestrator:
        return self.workspace.served.tasks(
            self.identity.user, self.identity.client, most_bytes=MOST_BYTES, via=self.via
        )

    @property
    def over_mcp(self) -> bool:
        """And not from the board or a program, which mean all that they send."""
        return self.via == "mcp"

    @property
    def threads(self) -> Threads:
        return self.workspace.threads

    def space(self, kind: Kind) -> Space:
        return self.workspace.served.private_space(self.identity.user, kind)

    def waiting(self) -> AbstractAsyncContextManager[None]:
        """Goes around a wait, so that it ends if the client cancels the call."""
        return self.cancel_notice.interrupting(self.workspace.hub) if self.cancel_notice else nullcontext()

    def require_write(self) -> None:
        if self.identity.role == "read":
            raise ForbiddenError("This token can only read. Ask for one with the write role.")


def _published(schema: Schema) -> Schema:
    kept = {key: value for key, value in schema.items() if key in _PUBLISHED}
    if "properties" in kept:
        kept["properties"] = {name: _published(inner) for name, inner in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = _published(kept["items"])
    return kept


@dataclass
class Tool:
    name: str
    function: Callable[..., Any]
    effect: Effect
    # For a tool with several actions: those that a read token may use.
    reading: Callable[[Any], bool] | None = None
    idempotent: bool = False  # the same call again changes nothing more
    # Which calls, by their unchecked arguments, edit something stored. See `without_fillers`.
    updating: Callable[[Arguments], bool] | None = None
    takes_keys: bool = False  # in place of ids
    max_wait: float = MAX_WAIT  # stands for {max_wait} in the description

    @cached_property
    def arguments(self) -> type[BaseModel]:
        model: type[BaseModel] = get_type_hints(self.function)["args"]
        return model

    def _meant(self, given: Arguments) -> tuple[Arguments, list[str]]:
        schema = schema_of(self.arguments)
        given = meant(given, schema)
        return without_fillers(given, schema) if self.updating and self.updating(given) else (given, [])

    async def _with_ids(self, call: Call, given: Arguments) -> Arguments:
        """Any tool takes a groupId to say whose keys it is given."""
        given = await call.threads.run(call.tasks.with_ids, meant(given, schema_of(self.arguments)))
        return {
            name: value
            for name, value in given.items()
            if name != "groupId" or "group_id" in self.arguments.model_fields
        }

    async def run(self, call: Call, given: Any) -> Reply:
        if self.takes_keys and task_keys.are_in(given):
            given = await self._with_ids(call, given)
        call.max_wait, call.given, warnings = self.max_wait, given, list[str]()

        def start() -> Any:
            nonlocal given, warnings
            if call.over_mcp:
                given, warnings = self._meant(given)
            arguments = references.read_in(parse(self.arguments, given))
            if self.effect != "reads" and not (self.reading and self.reading(arguments)):
                call.require_write()
            return self.function(call, arguments)

        is_async = inspect.iscoroutinefunction(self.function)
        reply: Reply = await (start() if is_async else call.threads.run(start))
        return reply | {"warnings": [*warnings, *reply.get("warnings", ())]} if warnings else reply

    def definition(self) -> types.Tool:
        hints = {
            "read_only_hint": self.effect == "reads",
            "destructive_hint": self.effect == "destroys",
            "idempotent_hint": self.effect == "reads" or self.idempotent,
            "open_world_hint": False,  # a call reaches only the workspace's store; it is workers that run handlers
        }
        description = " ".join((inspect.getdoc(self.function) or "").split())
        return types.Tool(
            name=self.name,
            description=description.replace("{max_wait}", f"{self.max_wait:g}"),
            input_schema=_published(schema_of(self.arguments)),
            annotations=types.ToolAnnotations.model_validate(hints, by_name=True),
        )


@dataclass
class Resource:
    """`uri` may end in {id}, which is then given to `read`. A str is served as it is, and a reply as JSON."""

    uri: str
    name: str
    read: Callable[..., Reply | str]
    mime_type: str


@dataclass
class Prompt:
    name: str
    write: Callable[..., str]
    arguments: dict[str, str]


@dataclass
class Toolset:
    name: str
    instructions: str
    warm_up: Callable[[Orchestrator], None] | None = None  # slow work that its first call would otherwise wait for
    takes_keys: bool = False
    tools: dict[str, Tool] = field(default_factory=dict)
    resources: list[Resource] = field(default_factory=list)
    prompts: dict[str, Prompt] = field(default_factory=dict)

    def waiting_at_most(self, seconds: float) -> "Toolset":
        return replace(self, tools={name: replace(tool, max_wait=seconds) for name, tool in self.tools.items()})

    def tool(
        self,
        name: str,
        effect: Effect,
        reading: Callable[[Any], bool] | None = None,
        *,
        idempotent: bool = False,
        updating: Callable[[Arguments], bool] | None = None,
    ) -> Callable[[Function], Function]:
        """The function's docstring is the tool's description. It runs on a thread unless it is async."""

        def register(function: Function) -> Function:
            self.tools[name] = Tool(name, function, effect, reading, idempotent, updating, self.takes_keys)
            return function

        return register

    def resource(self, uri: str, name: str, mime_type: str = "application/json") -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.resources.append(Resource(uri, name, function, mime_type))
            return function

        return register

    def prompt(self, name: str, **arguments: str) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.prompts[name] = Prompt(name, function, arguments)
            return function

        return register
