"""Every release must open, whole, what an earlier one stored."""

import json
from pathlib import Path

import pytest

from support.programs import worker
from support.store import elapse, problems, restore
from taskloom import ResultOf
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.serving.tokens import Tokens, digest

FIXTURES = sorted(Path(__file__).parent.glob("format-*.json"))


def exported(tasks):
    return content(export_file.export(tasks.engine))


def content(export):
    """What an export says, whichever format it is in. Format 1 has no fingerprints or leases."""
    cargo = export_file.read(export)
    found = [cargo.task(entry.key) for entry in cargo.entries()]
    for task in found:
        task.fingerprint = task.execution_status.lease_expires_at = None
    memories = [cargo.memory(entry.key) for entry in cargo.memory_entries()]
    return cargo.header.model_dump(exclude={"format"}), found, memories, list(cargo.spaces())


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_store_of_a_released_format_opens_whole_and_its_work_goes_on(tasks, server, path):
    fixture = json.loads(path.read_text())
    restore(server.client, fixture)
    assert (exported(tasks), problems(tasks)) == (content(map(json.dumps, fixture["export"])), [])
    assert Tokens(tasks.engine).identify([digest(fixture["token"])])[0].role == "read"
    assert [memory.id for memory in tasks.memories.search("postgres")] == ["m1"]
    assert tasks.get("t5").execution_config.params == {"value": ResultOf("t2", "n")}
    tasks.complete("t7", token=fixture["claim"])
    tasks.verify("t8")
    tasks.retry("t3")
    elapse(tasks, 10**9)
    with worker():
        assert tasks.wait("release", 60).outcome == "cancelled"  # as one of its subtasks was
    [cancelled] = tasks.list(group_id="release", state="cancelled").tasks[1:]
    assert "t1" in tasks.skip(cancelled.id).auto_completed
    assert tasks.get("t5").result == [12345678901234567890]


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_an_export_of_a_released_format_imports(tasks, path):
    export = json.loads(path.read_text())["export"]
    report = importing.run(tasks.engine, export_file.read(map(json.dumps, export)))
    assert (report.tasks, report.memories, report.private_items, report.left_out) == (11, 1, 3, [])
