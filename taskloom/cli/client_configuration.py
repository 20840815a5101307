"""The configuration with which an MCP client starts a gateway that has this shell's settings."""

import hashlib
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from taskloom_core import InvalidInputError
from taskloom_core.projects.settings import SECRET_SETTINGS, Settings, given_values, read_file, variable_of
from taskloom_core.store.connection import redact


def _keep_secret(settings: Settings, file: Path, name: str, text: str) -> Path:
    """Clients' configurations get committed, and each client has its own way, or none, to pass a variable on."""
    folder = settings.data_directory / "secrets"
    path = folder / f"{hashlib.sha256(bytes(file)).hexdigest()[:16]}-{name}"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")  # the data directory may be inside a repository
        path.touch(mode=0o600)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InvalidInputError(f"Can't write {path}: {error.strerror}. Set TASKLOOM_DATA_DIR.") from None
    return path


def environment(settings: Settings, file: Path, flags: dict[str, Any]) -> dict[str, str]:
    """The variables for what this shell has and the file does not say, since a client may pass on none of its own."""
    in_file, values = read_file(file), settings.model_dump(mode="json")
    carried = {name: values[name] for name in given_values(flags) if values[name] != in_file.get(name)}
    if os.environ.get("XDG_DATA_HOME") and not settings.data_dir and not settings.redis_url:
        carried["data_dir"] = str(settings.data_directory)
    variables = {name: os.environ[name] for name in ("RQ_KEY_PREFIX",) if os.environ.get(name)}
    for name, value in carried.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if name in SECRET_SETTINGS and (name != "redis_url" or redact(text) != text):
            variables[f"{variable_of(name)}_FILE"] = str(_keep_secret(settings, file, name, text))
        else:
            variables[variable_of(name)] = text
    return variables


def _toml(table: str, values: dict[str, Any]) -> list[str]:
    return [f"[{table}]", *(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())]


def for_clients(file: Path, variables: dict[str, str]) -> dict[str, str]:
    """Clients start servers from any directory and with a bare PATH, so every path is absolute."""
    args = ["-P", "-m", "taskloom", "mcp", "--workers", "1", "--config", str(file)]
    program: dict[str, Any] = {"command": sys.executable, "args": args}
    entry = program | ({"env": variables} if variables else {})
    flags = [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]
    codex = _toml("mcp_servers.taskloom", program) + (_toml("mcp_servers.taskloom.env", variables) if variables else [])
    return {
        "Claude Code": shlex.join(["claude", "mcp", "add", "taskloom", *flags, "--", sys.executable, *args]),
        "Claude Desktop, Cursor, Windsurf, Gemini CLI": json.dumps({"mcpServers": {"taskloom": entry}}),
        "VS Code (.vscode/mcp.json)": json.dumps({"servers": {"taskloom": {"type": "stdio", **entry}}}),
        "Codex (~/.codex/config.toml)": "\n".join(codex),
    }
