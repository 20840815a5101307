"""Only the gate changes a state, and a mistake in the Lua is reported with its place."""

import re
import shutil

import pytest
import redis

from support.lua import use_lua
from taskloom_core.store import lua_loader

_COMMENT_OR_TEXT = re.compile(r"""--\[\[.*?]]|--[^\n]*|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_STATE = r"""(?:\.\s*state\b|\[\s*["']state["']\s*])"""
_FURTHER_TARGETS = r"(?:\s*,\s*\w+(?:\.\w+|\[[^]]*])+|\s*,\s*\w+)*"
_ASSIGNMENT = re.compile(rf"""{_STATE}{_FURTHER_TARGETS}\s*=(?!=)|\brawset\([^,]*,\s*["']state["']""")


def assignments_of_state(folder):
    """The file and line of each. A table that is built with a state, such as a view of a task, assigns none."""
    found = []
    for path in sorted(folder.rglob("*.lua")):
        code = _COMMENT_OR_TEXT.sub(_blank, path.read_text())
        found += [
            (path.relative_to(folder).as_posix(), code.count("\n", 0, match.start()) + 1)
            for match in _ASSIGNMENT.finditer(code)
            if not _is_in_table(code[: match.start()])
        ]
    return found


def _blank(match):
    return match[0] if match[0][1:-1] == "state" else "\n" * match[0].count("\n") + "''" * (match[0][0] != "-")


def _is_in_table(before):
    """`{ was = task.state, now = 1 }` only reads like an assignment, but a function in a table can make one."""
    unclosed = []
    for word in re.findall(r"[{}]|\b(?:function|if|do|end)\b", before):
        if word in ("}", "end"):
            unclosed.pop()
        else:
            unclosed.append(word)
    return unclosed[-1:] == ["{"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(lua_loader.LUA_DIRECTORY, tmp_path / "lua")


def plant(folder, file, code, after):
    """Adds a line to a file, and gives its number."""
    lines = (folder / file).read_text().split("\n")
    index = next(index for index, line in enumerate(lines) if after in line) + 1
    (folder / file).write_text("\n".join([*lines[:index], code, *lines[index:]]))
    return index + 1


def test_only_the_gate_assigns_a_state():
    assert [file for file, _ in assignments_of_state(lua_loader.LUA_DIRECTORY)] == ["model/gate.lua"]


@pytest.mark.parametrize(
    "code",
    [
        "task.state = 'ready'",
        "task.state, task.extra.due = 'ready', 0",
        "task.due, task.state = 0, 'ready'",
        "if task then records.get(id).state='ready' end",
        "task['state'] = 'ready'",
        "rawset(task, 'state', 'ready')",
        "local event = { effect = function(task) task.state, task.due = 'ready', 0 end }",
    ],
)
def test_an_assignment_outside_the_gate_is_found(folder, code):
    line = plant(folder, "ops/claim.lua", code, after="function claim.renew(")
    assert {*assignments_of_state(folder)} - {*assignments_of_state(lua_loader.LUA_DIRECTORY)} == {
        ("ops/claim.lua", line)
    }


@pytest.mark.parametrize("command", ["FCALL", "EVAL"])
def test_a_lua_error_names_its_file_and_line_and_its_callers(server, folder, command):
    line = plant(folder, "model/gate.lua", "function gate.broken() return gate.absent.field end", "local gate =")
    (folder / "reads" / "planted.lua").write_text(
        "local gate = require('model.gate')\n\nreturn { reads = { planted = function() gate.broken() end } }\n"
    )
    with use_lua(folder) as library:
        if command == "FCALL":
            server.client.function_load(library.source, replace=True)
        target = f"{library.name}_read" if command == "FCALL" else lua_loader.script("read")
    with pytest.raises(redis.ResponseError, match=rf"^model/gate\.lua:{line}: .*absent.*\(from reads/planted\.lua:3,"):
        server.client.execute_command(command, target, 0, "default", "planted", "{}")


def test_a_missing_require_is_refused_with_both_names(folder):
    plant(folder, "model/gate.lua", "local nothing = require('model.nothing')", after="require(")
    with pytest.raises(ImportError, match=r"model/gate\.lua requires model/nothing\.lua, which does not exist"):
        lua_loader.assemble(folder)


def test_files_that_require_each_other_are_refused_with_their_names(folder):
    for name, other in (("one", "two"), ("two", "three"), ("three", "one")):
        (folder / "ops" / f"{name}.lua").write_text(f"return {{ require('ops.{other}') }}\n")
    with pytest.raises(ImportError, match="require each other") as refusal:
        lua_loader.assemble(folder)
    assert {*re.findall(r"[\w/]+\.lua", str(refusal.value))} == {"ops/one.lua", "ops/two.lua", "ops/three.lua"}
