"""Settings. A flag wins over the environment, which wins over taskloom.toml."""

import getpass
import json
import os
import sys
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from taskloom_core.model import times
from taskloom_core.model.errors import InvalidInputError
from taskloom_core.model.inputs import HANDLER_PATTERN, Attempts, Name, Seconds
from taskloom_core.model.parsing import explain, schema_of
from taskloom_core.model.schedules import ScheduleName, ScheduleRules
from taskloom_core.model.text_files import read_text as read_text
from taskloom_core.model.text_files import with_advice
from taskloom_core.projects import discovery
from taskloom_core.projects.checkout import Checkout

CONFIG_VARIABLE = "TASKLOOM_CONFIG"
# These may hold passwords, so each can also come from the file that its variable with "_FILE" added names.
SECRET_SETTINGS = ("redis_url", "commands", "mcp_servers")
# What a worker reads again when its file changes.
_OF_HANDLERS = ("handlers", "commands", "mcp_servers", "limits", "schedules", "hooks", "retention")
SCRIPT_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_LONGEST_FILE = 1_000_000

HandlerName = Annotated[str, Field(pattern=HANDLER_PATTERN)]
Workspace = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Command(_Section):
    """A program as a handler. A task fills the {fields} of `argv` and `stdin`, and nothing else."""

    argv: list[str] = Field(min_length=1)
    description: str | None = None
    cwd: str = "."
    env: dict[str, str] = {}
    stdin: str | None = None
    defaults: dict[str, str | int | float | list[str]] = {}
    output: Literal["text", "json"] = "text"
    max_output_bytes: int = Field(100_000_000, ge=1)
    max_attempts: Attempts | None = None
    timeout: Seconds | None = None


class McpServer(_Section):
    """Another MCP server, whose tools become handlers."""

    command: str | None = None
    args: list[str] = []
    cwd: str = "."
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    allow: list[str] | None = None
    max_attempts: Attempts | None = None
    timeout: Seconds | None = None

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either command or url")
        return self


class Limit(_Section):
    concurrency: int | None = Field(None, ge=1)
    per_minute: int | None = Field(None, ge=1)
    handlers: list[HandlerName] | None = Field(None, min_length=1)  # by default, the one that it is named for
    by: Name | None = None  # a param, each of whose values has an allowance of its own

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if (self.handlers or self.by) and not (self.concurrency or self.per_minute):
            raise ValueError("Give it concurrency or per_minute")
        return self

    def declaration(self, name: str) -> dict[str, Any]:
        """As lua/model/sessions.lua takes it."""
        return ({"handlers": [name]} if self.by else {}) | self.model_dump(exclude_none=True)


class ScheduleEntry(ScheduleRules):
    plan: str  # its file


class Hooks(_Section):
    failed: HandlerName | None = None
    needs_person: HandlerName | None = None
    completed: HandlerName | None = None


def _is_duration(text: str) -> str:
    times.duration(text)
    return text


class Retention(_Section):
    completed: Annotated[str, AfterValidator(_is_duration)] | None = None
    failed: Annotated[str, AfterValidator(_is_duration)] | None = None


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "user"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TASKLOOM_", env_ignore_empty=True, extra="forbid")

    redis_url: str | None = Field(None, repr=False)
    data_dir: Path | None = None
    workspace: Workspace = discovery.DEFAULT_WORKSPACE
    user: Name = Field(default_factory=_login_name)
    log_format: Literal["text", "json"] = "text"
    allowed_hosts: list[str] = []
    handlers: list[str] = []
    commands: dict[HandlerName, Command] = {}
    mcp_servers: dict[HandlerName, McpServer] = Field({}, repr=False)
    limits: dict[HandlerName, Limit] = {}
    schedules: dict[ScheduleName, ScheduleEntry] = {}
    hooks: Hooks = Field(default_factory=Hooks.model_construct)
    retention: Retention = Field(default_factory=Retention.model_construct)

    # These follow from where the process is, so neither the file nor the environment can set them.
    _checkout: Checkout | None = PrivateAttr(None)
    _directory: Path | None = PrivateAttr(None)
    _handlers_directory: Path | None = PrivateAttr(None)
    _own_workspace: str | None = PrivateAttr(None)
    _origin: tuple[discovery.Project, dict[str, Any]] | None = PrivateAttr(None)  # its place and flags

    @property
    def directory(self) -> Path:
        """The project's: that of its taskloom.toml, else the top of its working tree, else the working directory."""
        return self._directory or Path.cwd()

    @property
    def checkout(self) -> Checkout | None:
        """Where this process submits work from and runs it, if it is in a repository and on the embedded server."""
        return self._checkout

    @property
    def own_workspace(self) -> str | None:
        """The repository's own, used or not, unless a flag or the environment has chosen the workspace."""
        return self._own_workspace

    @property
    def file(self) -> Path | None:
        return self._origin[0].file if self._origin else None

    @property
    def is_in_linked_worktree(self) -> bool:
        tree = self._origin and self._origin[0].tree
        return bool(tree and tree.git_directory != tree.common_directory)

    @property
    def has_handlers(self) -> bool:
        return bool(self.handlers or self.commands or self.mcp_servers)

    @property
    def data_directory(self) -> Path:
        if self.data_dir:
            return self.data_dir
        import platformdirs  # slow to import, and unused with an external Redis

        return platformdirs.user_data_path("taskloom", appauthor=False)

    @classmethod
    def load(cls, config: Path | None = None, *, as_named: bool = False, **flags: Any) -> "Settings":
        """Read the file (`config`, else the variable's, else the nearest upward), the environment and flags.

        A named file in another checkout of the working directory's repository stands for the same file in this
        checkout, unless `as_named`.
        """
        return cls.of(find_project(config, as_named=as_named), **flags)

    @classmethod
    def of(cls, place: discovery.Project, **flags: Any) -> "Settings":
        values, given = read_file(place.file) if place.file else {}, given_values(flags)
        try:
            settings = cls(**values | given)
        except ValidationError as error:
            raise InvalidInputError(
                f"Bad settings{f' in {place.file}' * bool(values)}: {explain(error, schema_of(cls))}"
            ) from None
        settings._anchor(place, given)
        settings._directory, settings._origin = place.directory, (place, flags)
        settings._handlers_directory = place.handlers_directory(are_from_file="handlers" not in given)
        if place.tree and not settings.redis_url and sys.platform != "win32":
            settings._checkout = place.checkout(settings.data_directory)
            if "workspace" not in given and not ("workspace" in values and place.tree.is_cut_off):
                settings._own_workspace = place.own_workspace(settings.data_directory)
                settings.workspace = values.get("workspace", settings._own_workspace)
        return settings

    def reread(self) -> "Settings":
        """With the handlers that the file has now. The store and the workspace stay."""
        if not self._origin:
            return self
        fresh = Settings.of(self._origin[0], **self._origin[1])
        return self.model_copy(update={name: getattr(fresh, name) for name in _OF_HANDLERS})

    def _anchor(self, place: discovery.Project, given: dict[str, Any]) -> None:
        """Make paths absolute: those in the file from its directory, and the others from here."""

        def absolute(name: str, path: str | Path) -> Path:
            return (place.started_in if name in given else place.anchor) / Path(path).expanduser()

        def in_checkout(name: str, path: str) -> str:
            return str(place.in_own_checkout(absolute(name, path), from_any=not self.redis_url))

        def own_copies(name: str, argv: list[str]) -> list[str]:
            """Of a program and its script. Any other argument may well mean the other checkout."""
            for position, word in enumerate(argv[:2]):
                is_code = word.startswith("/") and (position == 0 or word.endswith(SCRIPT_SUFFIXES))
                if is_code and os.access(copy := in_checkout(name, word), os.F_OK):
                    argv[position] = copy
            return argv

        self.data_dir = absolute("data_dir", self.data_dir) if self.data_dir else None
        self.handlers = [in_checkout("handlers", item) if item.endswith(".py") else item for item in self.handlers]
        for schedule in self.schedules.values():
            schedule.plan = in_checkout("schedules", schedule.plan)
        for command in self.commands.values():
            command.cwd, command.argv = in_checkout("commands", command.cwd), own_copies("commands", command.argv)
        for server in self.mcp_servers.values():
            server.cwd = in_checkout("mcp_servers", server.cwd)
            if server.command:
                server.command, *server.args = own_copies("mcp_servers", [server.command, *server.args])

    def enter_project(self) -> None:
        """Before loading function handlers, leave a working directory that would give them the wrong files."""
        try:
            if self._handlers_directory:
                os.chdir(self._handlers_directory)
        except OSError as error:
            raise InvalidInputError(f"Can't run handlers in {self._handlers_directory}: {error.strerror}.") from None

    def pack(self) -> str:
        """Everything, for `unpack` in a child process."""
        checkout = self._checkout and self._checkout.model_dump()
        origin = self._origin and [asdict(self._origin[0]), self._origin[1]]
        return json.dumps([self.model_dump(), checkout, origin, self._directory, self._handlers_directory], default=str)

    @classmethod
    def unpack(cls, packed: str) -> "Settings":
        values, checkout, origin, *directories = json.loads(packed)
        settings = cls.model_validate(values)
        settings._origin = origin and (TypeAdapter(discovery.Project).validate_python(origin[0]), origin[1])
        settings._checkout = checkout and Checkout(**checkout)
        settings._directory, settings._handlers_directory = (path and Path(path) for path in directories)
        return settings


def find_project(config: Path | None, *, as_named: bool) -> discovery.Project:
    named = config or os.environ.get(CONFIG_VARIABLE)
    return discovery.named(Path(named), as_named, _workspace_in) if named else discovery.nearest()


def variable_of(setting: str) -> str:
    return f"TASKLOOM_{setting.upper()}"


def given_values(flags: dict[str, Any]) -> dict[str, Any]:
    """The settings that the environment and the flags give."""
    try:
        given = EnvSettingsSource(Settings)() | {name: value for name, value in flags.items() if value}
        for name in SECRET_SETTINGS:
            if name not in given and (file := os.environ.get(f"{variable_of(name)}_FILE")):
                text = read_text(Path(file), _LONGEST_FILE).strip()
                if not text:
                    raise InvalidInputError(f"{file}, which {variable_of(name)}_FILE names, is empty.")
                given[name] = text if name == "redis_url" else json.loads(text)
    except (SettingsError, json.JSONDecodeError) as error:
        raise InvalidInputError(f"Bad settings in the environment, where a list or table is JSON: {error}") from None
    return given


def read_file(path: Path) -> dict[str, Any]:
    text = read_text(path, _LONGEST_FILE)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {with_advice(str(error), text)}.") from None


def _workspace_in(file: Path) -> object:
    return read_file(file).get("workspace")
