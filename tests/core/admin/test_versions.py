"""Several versions of Taskloom on one Redis."""

import json

import pytest

from support.store import job, plan, problems
from taskloom import Orchestrator
from taskloom_core.admin import repair
from taskloom_core.model.errors import StuckOperationError
from taskloom_core.store import library_versions
from taskloom_core.store.lua_loader import library

META = "taskloom:default:meta"
OTHER = "taskloom_" + "0" * 16


@pytest.fixture(autouse=True)
def _no_libraries(server):
    server.client.function_flush()
    yield
    server.client.function_flush()


def load_other(server, *changes, name=OTHER):
    source = library().source.replace(library().name, name)
    for ours, theirs in changes:
        assert ours in source
        source = source.replace(ours, theirs)
    server.client.function_load(source)


def loaded(server):
    return {reply[1].decode() for reply in server.client.function_list()}


OTHER_STEPS = [("walks.visit_page", "walks.visit_some")]


def suspend_with_other(tasks, server, *changes):
    """The other version completes a gate, and its caller dies while the 300 tasks behind that are being released."""
    tasks.submit(plan([], *[job("work", None, [0])] * 300, groupId="wide"))
    load_other(server, *changes)
    server.client.hset(META, "budget", 100)

    class DiedError(Exception):
        pass

    with Orchestrator.connect() as other, pytest.MonkeyPatch.context() as patch:

        def die():
            raise DiedError

        patch.setattr(other.engine.store, "_library", OTHER)
        patch.setattr(other.engine.store, "_finish_operation", die)
        with pytest.raises(DiedError):
            other.complete("t2")
    assert server.client.hexists(META, "operation")


def test_an_operation_is_finished_by_the_library_that_suspended_it(tasks, server, monkeypatch):
    suspend_with_other(tasks, server, *OTHER_STEPS)
    monkeypatch.delattr(type(tasks.engine), "repair")
    tasks.engine.announce("something that does not wait")
    assert tasks.progress("wide").counts["ready"] == 300


@pytest.mark.parametrize("changes", [[], OTHER_STEPS], ids=["alike", "unlike"])
def test_an_operation_whose_library_is_gone_does_not_hold_up_the_workspace(tasks, server, changes, caplog):
    suspend_with_other(tasks, server, *changes)
    server.client.function_delete(OTHER)
    assert (tasks.progress("wide").counts["ready"], problems(tasks)) == (300, [])
    assert ("was dropped" in caplog.text) == bool(changes)


def test_an_operation_of_our_own_that_cannot_go_on_is_left_for_the_doctor(tasks, server):
    tasks.add("a")
    server.client.hset(META, "operation", json.dumps({"name": "damaged", "library": library().name}))
    with pytest.raises(StuckOperationError, match="doctor --repair"):
        tasks.get("t1")
    repair.repair(tasks.engine)
    assert tasks.get("t1").title == "a"


def test_a_library_is_removed_once_it_is_long_unused_and_no_operation_needs_it(tasks, server):
    old, live, ours = "taskloom_" + "1" * 16, "taskloom_" + "2" * 16, library().name
    for name in (old, live, "taskloom_of_someone_else"):
        load_other(server, name=name)
    suspend_with_other(tasks, server)
    tasks.engine.run(library_versions.remove_unused())
    assert len(loaded(server)) == 5
    for name in (old, OTHER, ours):
        server.client.zincrby(library_versions.LAST_USED, -library_versions.KEPT_SECONDS, name)
    tasks.engine.run(library_versions.remove_unused())
    assert loaded(server) == {ours, live, OTHER, "taskloom_of_someone_else"}
    tasks.progress("wide")
    server.client.function_delete(ours)
    tasks.progress("wide")
    assert loaded(server) == {ours, live, "taskloom_of_someone_else"}
