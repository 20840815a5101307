"""Assembles the files in lua/ into one Redis Functions library, named for its hash.

Redis has no `require`, so each `require('a.b')` is replaced here by the module of lua/a/b.lua, which is built first.
Two modules have no file: `constants`, which come from Python, and `modules`, which has every module by its name.
"""

import base64
import hashlib
import pickle
import pickletools
import re
import zlib
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from rq.defaults import RQ_KEY_PREFIX

from taskloom_core.model import limits
from taskloom_core.store.wire.stored_names import LANE_WIDTH, LANES, RARE_TEXTS, TEXTS

LUA_DIRECTORY = Path(__file__).parents[1] / "lua"
TICKET_FUNCTION = "taskloom_workers.rq.stock_worker.run_ticket"
_FAILURE = b"The task failed. Its error is on the board, and in `taskloom show`."
_ENTRY = "runtime.entry"
_REQUIRE = re.compile(r"\brequire\('([\w.]+)'\)")
_WITHOUT_FILE = {"constants": "constants", "modules": "modules"}

# Redis hides Lua's standard library while it loads a library, so the modules are built by the first call.
# Servers number a source's lines differently, so the first line here finds out its own number.
# Globals are slow to reach in Redis, so the usual ones become locals.
_BUILD = """
local function build() local first_line = string.match(select(2, pcall(error, '', 2)) or '', ':(%d+): $') or 0
local modules, constants = {{}}, {{ LIBRARY = '{name}', FIRST_LINE = first_line + 0, {constants} }}
local redis, cjson, string, table, math = redis, cjson, string, table, math
local assert, ipairs, next, pairs, select, type, unpack = assert, ipairs, next, pairs, select, type, unpack
{modules}
return modules['{entry}']
end
"""
_LINES_BEFORE_MODULES = 4
_REGISTER = """
local main
local function register(name, entry, flags)
  redis.register_function{function_name = name, flags = flags, callback = function(_, arguments)
    main = main or build()
    return main[entry](arguments)
  end}
end
"""
# Each function's entry point in runtime/entry.lua, and its flag.
_FUNCTIONS = {"read": ("read", "no-writes"), "write": ("write", ""), "upkeep": ("write", "allow-oom")}


class Library(NamedTuple):
    name: str
    source: str
    build: str


def literal(value: object) -> str:
    """Lua for a number, bytes, text or a list of these."""
    if isinstance(value, list | tuple):
        return "{" + ",".join(map(literal, value)) + "}"
    if isinstance(value, str):
        return literal(value.encode())
    if isinstance(value, bytes):
        return "'" + "".join(f"\\{byte:03}" for byte in value) + "'"
    return str(value)


def _constants() -> dict[str, object]:
    """orchestrator/lua_types/constants.lua declares these for the type checker."""
    return {
        "RQ_PREFIX": RQ_KEY_PREFIX,
        # Short, since Redis packs a hash only while its values are at most 64 bytes.
        "TICKET_DATA": pickletools.optimize(pickle.dumps((TICKET_FUNCTION, None, (), {}), 3)),
        "FAILURE": base64.b64encode(zlib.compress(_FAILURE)),
        "TEXTS": TEXTS,
        "RARE_TEXTS": RARE_TEXTS,
        "LANES": LANES,
        "LANE_WIDTH": LANE_WIDTH,
        "MOST_DEPTH": limits.DEPTH,
        "MOST_NOTES": limits.NOTES,
        "MOST_NOTE_BYTES": limits.NOTE_BYTES,
        "MOST_INHERITED": limits.INHERITED_DEPENDENCIES,
        "KEPT_ATTEMPTS": limits.HISTORY,
        "DEFAULT_ATTEMPTS": limits.DEFAULT_ATTEMPTS,
        "DEFAULT_ROUNDS": limits.DEFAULT_ROUNDS,
        "KEPT_FEEDBACK": limits.FEEDBACK,
        "MOST_SIGNALS": limits.SIGNALS,
        "MOST_SIGNAL_BYTES": limits.SIGNAL_BYTES,
    }


def _path(module: str) -> str:
    return module.replace(".", "/") + ".lua"


def _in_order(sources: dict[str, str]) -> list[str]:
    """Each module after those that it requires, and the entry points last, since they look at all the others."""
    needs = {module: sorted(set(_REQUIRE.findall(source)) - _WITHOUT_FILE.keys()) for module, source in sources.items()}
    for module, required in needs.items():
        if missing := [other for other in required if other not in sources]:
            raise ImportError(f"{_path(module)} requires {_path(missing[0])}, which does not exist.")
    needs[_ENTRY] = [module for module in sources if module != _ENTRY]
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ImportError(f"Lua files require each other: {' <- '.join(map(_path, error.args[1]))}.") from None


def assemble(directory: Path) -> Library:
    sources = {
        ".".join(path.relative_to(directory).with_suffix("").parts): path.read_text("utf-8")
        for path in sorted(directory.rglob("*.lua"))
    }
    lines: list[str] = []
    files = []
    for module in _in_order(sources):
        source = _REQUIRE.sub(lambda found: _WITHOUT_FILE.get(found[1], f"modules['{found[1]}']"), sources[module])
        files.append((_path(module), _LINES_BEFORE_MODULES + len(lines)))
        lines += [f"modules['{module}'] = (function()", *source.split("\n"), "end)()"]
    constants = ", ".join(f"{name} = {literal(value)}" for name, value in (_constants() | {"FILES": files}).items())
    modules = "\n".join(lines)
    whole = f"{_BUILD}{_REGISTER}{_FUNCTIONS}{constants}{modules}"
    name = "taskloom_" + hashlib.sha256(whole.encode()).hexdigest()[:16]
    build = _BUILD.format(name=name, constants=constants, modules=modules, entry=_ENTRY)
    registered = "".join(
        f"register('{name}_{function}', '{entry}', {{{flag and repr(flag)}}})\n"
        for function, (entry, flag) in _FUNCTIONS.items()
    )
    return Library(name, f"#!lua name={name}{build}{_REGISTER}{registered}", build)


@cache
def library() -> Library:
    return assemble(LUA_DIRECTORY)


def script(function: str) -> str:
    """One of the library's functions, for EVAL."""
    entry, flag = _FUNCTIONS[function]
    return f"#!lua{flag and ' flags='}{flag}{library().build}return build().{entry}(ARGV)"
