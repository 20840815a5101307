"""Shows that the model can object, by breaking one rule at a time in a copy of the Lua.

It takes minutes, so it runs only when it is named: pytest tests/model/mutants.py -n0 -s
"""

import os
import shutil

import pytest

from support.lua import use_lua
from taskloom_core.model.errors import StoreError
from taskloom_core.store.lua_loader import LUA_DIRECTORY

from . import comparison
from .histories import Histories
from .mutations import MUTATIONS, effect

STEPS = int(os.environ.get("STEPS", "20000"))
pytestmark = pytest.mark.timeout(180 + STEPS // 20)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(LUA_DIRECTORY, tmp_path / "lua")


@pytest.fixture
def objection(server, folder, monkeypatch):
    """Runs the folder's Lua until the model objects. Any other error, such as one in Lua, fails the test."""
    monkeypatch.setattr(comparison, "problems", lambda _: [])  # the store's own checker must not do the model's work

    def run():
        server.client.function_flush()
        histories, found = Histories(), None
        with use_lua(folder) as library:
            try:
                histories.run(STEPS)
            except* AssertionError as errors:
                found = str(errors.exceptions[0]).partition("\n")[0] or "An assertion failed"
        assert [entry[1].decode() for entry in server.client.function_list()] == [library.name]
        return found, histories.tally["steps"]

    return run


def test_the_model_accepts_an_unchanged_copy(objection):
    found, steps = objection()
    assert not found
    print(f"\nNo objection to the unchanged copy in {steps:,} steps")


@pytest.mark.parametrize("code", ["if then", "if task.absent.field then"], ids=["does not load", "raises"])
def test_an_error_in_lua_is_no_objection(objection, folder, code):
    effect("", "if failure.result then", code).apply(folder)
    with pytest.raises(StoreError, match=r"Error compiling|events\.lua"):
        objection()


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.fault)
def test_the_model_objects_to_a_broken_rule(objection, folder, mutation):
    mutation.apply(folder)
    found, steps = objection()
    assert found, f"Missed in {steps:,} steps"
    print(f"\nCaught within {steps:,} steps: {mutation.fault} ({mutation.file})\n  {found[:150]}")
