"""Settings. A flag wins over the environment, which wins over taskloom.toml."""

import getpass
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from orchestrator.checkout import Checkout
from orchestrator.errors import InvalidInputError
from orchestrator.inputs import HANDLER_PATTERN, Attempts, Name, Seconds
from orchestrator.parsing import explain, schema_of

FILE_NAME = "taskloom.toml"
CONFIG_VARIABLE = "TASKLOOM_CONFIG"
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


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "user"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TASKLOOM_", env_ignore_empty=True, extra="forbid")

    redis_url: str | None = Field(None, repr=False)
    data_dir: Path | None = None
    workspace: Workspace = "default"
    user: Name = Field(default_factory=_login_name)
    log_format: Literal["text", "json"] = "text"
    allowed_hosts: list[str] = []
    handlers: list[str] = []
    commands: dict[HandlerName, Command] = {}
    mcp_servers: dict[HandlerName, McpServer] = Field({}, repr=False)
    limits: dict[HandlerName, Limit] = {}

    @property
    def checkout(self) -> Checkout | None:
        """Where this process submits work from and runs it, if it is in a repository and on the embedded server."""
        return None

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
    def load(cls, config: Path | None = None, **flags: Any) -> "Settings":
        """Read the file (`config`, else the variable, else the working directory's), the environment and flags."""
        named = config or os.environ.get(CONFIG_VARIABLE)
        path = Path(named or FILE_NAME)
        values = _read(path) if named or path.exists() else {}
        try:
            given = EnvSettingsSource(cls)() | {name: value for name, value in flags.items() if value}
            settings = cls(**values | given)
        except ValidationError as error:
            raise InvalidInputError(
                f"Bad settings{f' in {path}' * bool(values)}: {explain(error, schema_of(cls))}"
            ) from None
        except SettingsError as error:
            raise InvalidInputError(
                f"Bad settings in the environment, where a list or table is JSON: {error}"
            ) from None
        settings._anchor(path.resolve().parent, given)
        return settings

    def _anchor(self, directory: Path, given: dict[str, Any]) -> None:
        """Make paths absolute: those in the file from its directory, and the others from here."""

        def absolute(name: str, path: str | Path) -> Path:
            return (Path.cwd() if name in given else directory) / Path(path).expanduser()

        self.data_dir = absolute("data_dir", self.data_dir) if self.data_dir else None
        self.handlers = [str(absolute("handlers", item)) if item.endswith(".py") else item for item in self.handlers]
        for command in self.commands.values():
            command.cwd = str(absolute("commands", command.cwd))
        for server in self.mcp_servers.values():
            server.cwd = str(absolute("mcp_servers", server.cwd))


def read_text(path: Path, most: int) -> str:
    """A file of up to `most` bytes."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            too_long = os.fstat(file.fileno()).st_size > most
            text = "" if too_long else file.read(most + 1)  # a pipe has no size
    except OSError as error:
        raise InvalidInputError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if too_long or len(text) > most:
        raise InvalidInputError(f"{path} is longer than the limit of {most:,} bytes.")
    return text


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, _LONGEST_FILE))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}.") from None
