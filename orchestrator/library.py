"""Assembles the files in lua/ into one Redis Functions library, named for its hash."""

import base64
import hashlib
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rq.defaults import RQ_KEY_PREFIX
from rq.serializers import DefaultSerializer

from orchestrator import limits

# Each file becomes a local of its own name, visible to the files after it.
MODULES = (
    "call", "tables", "lists", "lanes", "records", "checkouts", "steps", "rq", "tickets", "events", "states", "family",
    "causes", "attempts", "store", "cycles", "texts", "views", "restores", "plans", "inheritance", "deletes", "resets",
    "timers", "claims", "moves", "edits", "crew", "dispatch", "exchange", "sweep", "queries", "status", "metrics",
    "outlines", "memories", "transfers", "upkeep", "main",
)  # fmt: skip
LUA_DIRECTORY = Path(__file__).with_name("lua")
TICKET_FUNCTION = "workers.stock.run_ticket"
_FAILURE = b"The task failed. Its error is on the board, and in `taskloom show`."

# Redis hides Lua's standard library while it loads a library, so the modules are built by the first call.
_FRAME = """
local function build()
{modules}
return main
end
local main
local function register(name, entry, flags)
  redis.register_function{{function_name = '{name}_' .. name, flags = flags, callback = function(_, arguments)
    main = main or build()
    return main[entry](arguments)
  end}}
end
register('read', 'read', {{'no-writes'}})
register('write', 'write', {{}})
register('upkeep', 'write', {{'allow-oom'}})
"""


class Library(NamedTuple):
    name: str
    source: str


def _literal(data: bytes) -> str:
    return "'" + "".join(f"\\{byte:03}" for byte in data) + "'"


@cache
def library() -> Library:
    ticket_data = DefaultSerializer.dumps((TICKET_FUNCTION, None, (), {}))
    parts = [f"local RQ_PREFIX, TICKET_DATA = {_literal(RQ_KEY_PREFIX.encode())}, {_literal(ticket_data)}"]
    parts.append(f"local FAILURE = {_literal(base64.b64encode(zlib.compress(_FAILURE)))}")
    parts.append(f"local MOST_DEPTH, MOST_NOTES, KEPT_ATTEMPTS = {limits.DEPTH}, {limits.NOTES}, {limits.HISTORY}")
    parts.append(f"local DEFAULT_ATTEMPTS, MOST_NOTE_BYTES = {limits.DEFAULT_ATTEMPTS}, {limits.NOTE_BYTES}")
    parts.append(f"local MOST_INHERITED = {limits.INHERITED_DEPENDENCIES}")
    for module in MODULES:
        parts.append(f"local {module} = (function()\n{(LUA_DIRECTORY / f'{module}.lua').read_text('utf-8')}\nend)()")
    modules = "\n".join(parts)
    name = "taskloom_" + hashlib.sha256((_FRAME + modules).encode()).hexdigest()[:16]
    return Library(name, f"#!lua name={name}" + _FRAME.format(name=name, modules=modules))
