"""Assembles the files in lua/ into one Redis Functions library, named for its hash."""

import base64
import hashlib
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rq.defaults import RQ_KEY_PREFIX
from rq.serializers import DefaultSerializer

from taskloom_core.model import limits

# Each file becomes a local of its own name, visible to the files after it.
MODULES = {
    "call": "runtime/call",
    "tables": "runtime/hashes",
    "lists": "model/edges",
    "lanes": "model/state_index",
    "records": "model/records",
    "checkouts": "model/checkouts",
    "steps": "runtime/continuations",
    "rq": "rq/layout",
    "tickets": "rq/tickets",
    "events": "runtime/event_stream",
    "states": "model/states",
    "family": "model/containers",
    "causes": "model/blockers",
    "attempts": "model/attempts",
    "store": "runtime/commit",
    "cycles": "model/cycles",
    "texts": "model/texts",
    "views": "reads/task_views",
    "restores": "model/imported_past",
    "plans": "ops/add",
    "inheritance": "model/inheritance",
    "positions": "model/result_positions",
    "deletes": "ops/delete",
    "resets": "ops/reset",
    "clock": "model/clock_changes",
    "room": "model/memory_pressure",
    "timers": "model/timers",
    "claims": "ops/claim",
    "moves": "model/requested_moves",
    "edits": "ops/update",
    "crew": "model/sessions",
    "dispatch": "model/dispatch",
    "exchange": "ops/exchange",
    "sweep": "ops/sweep",
    "queries": "reads/lists",
    "status": "reads/status",
    "metrics": "reads/metrics",
    "outlines": "ops/private_lists",
    "memories": "ops/memories",
    "transfers": "reads/export",
    "upkeep": "ops/prune",
    "main": "runtime/entry",
}
LUA_DIRECTORY = Path(__file__).parents[1] / "lua"
TICKET_FUNCTION = "taskloom_workers.rq.stock_worker.run_ticket"
_FAILURE = b"The task failed. Its error is on the board, and in `taskloom show`."

# Redis hides Lua's standard library while it loads a library, so the modules are built by the first call.
_BUILD = """
local function build()
local LIBRARY = '{name}'
{modules}
return main
end
"""
_REGISTER = """
local main
local function register(name, entry, flags)
  redis.register_function{function_name = name, flags = flags, callback = function(_, arguments)
    main = main or build()
    return main[entry](arguments)
  end}
end
"""
# Each function's entry point in main.lua, and its flag.
_FUNCTIONS = {"read": ("read", "no-writes"), "write": ("write", ""), "upkeep": ("write", "allow-oom")}


class Library(NamedTuple):
    name: str
    source: str
    build: str


def literal(data: bytes) -> str:
    return "'" + "".join(f"\\{byte:03}" for byte in data) + "'"


@cache
def library() -> Library:
    ticket_data = DefaultSerializer.dumps((TICKET_FUNCTION, None, (), {}))
    parts = [f"local OWN_RQ_PREFIX, TICKET_DATA = {literal(RQ_KEY_PREFIX.encode())}, {literal(ticket_data)}"]
    parts.append(f"local FAILURE = {literal(base64.b64encode(zlib.compress(_FAILURE)))}")
    parts.append(f"local MOST_DEPTH, MOST_NOTES, KEPT_ATTEMPTS = {limits.DEPTH}, {limits.NOTES}, {limits.HISTORY}")
    parts.append(f"local DEFAULT_ATTEMPTS, MOST_NOTE_BYTES = {limits.DEFAULT_ATTEMPTS}, {limits.NOTE_BYTES}")
    parts.append(f"local MOST_INHERITED = {limits.INHERITED_DEPENDENCIES}")
    for module, path in MODULES.items():
        parts.append(f"local {module} = (function()\n{(LUA_DIRECTORY / f'{path}.lua').read_text('utf-8')}\nend)()")
    modules = "\n".join(parts)
    name = "taskloom_" + hashlib.sha256(f"{_BUILD}{_REGISTER}{_FUNCTIONS}{modules}".encode()).hexdigest()[:16]
    build = _BUILD.format(name=name, modules=modules)
    registered = "".join(
        f"register('{name}_{function}', '{entry}', {{{flag and repr(flag)}}})\n"
        for function, (entry, flag) in _FUNCTIONS.items()
    )
    return Library(name, f"#!lua name={name}{build}{_REGISTER}{registered}", build)


def script(function: str) -> str:
    """One of the library's functions, for EVAL."""
    entry, flag = _FUNCTIONS[function]
    return f"#!lua{flag and ' flags='}{flag}{library().build}return build().{entry}(ARGV)"
