"""Whatever a file says is kept somewhere that people and agents read."""

import json
import re
from pathlib import Path

import pytest

from taskloom import InvalidInputError
from taskloom_core.admin.transfer import export_file
from taskloom_core.model import limits


def words(value):
    return set(re.findall(r"kept\d+", value if isinstance(value, str) else json.dumps(value)))


def everything(tasks):
    return "\n".join(export_file.export(tasks.engine))


def folder(files):
    for name, content in files.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(json.dumps(content))
    return Path("data")


def test_task_masters_other_fields_are_kept_at_every_level(tasks, bring, titled):
    subtask = {"id": 1, "title": "part", "acceptanceCriteria": "kept1", "details": {"steps": ["kept2"]}}
    task = {"id": 1, "title": "whole", "description": "About", "subtasks": [subtask], "blank": None,
            "acceptanceCriteria": ["kept3", "kept4"], "review": {"by": "kept5", "passed": False}}  # fmt: skip
    file = {"version": "kept6", "master": {"tasks": [task], "owner": "kept7", "metadata": {"branch": "kept8"}}}
    assert bring(file).memories == 1
    assert words(everything(tasks)) == words(file)
    assert titled()["whole"].description == (
        "About\n\n## Other fields from Task Master\n\n"
        "- acceptanceCriteria:\n  - kept3\n  - kept4\n- review.by: kept5\n- review.passed: false"
    )
    assert bring(file).memories == 0


def test_aiyas_other_fields_and_those_that_are_not_valid_here_are_kept(tasks, bring, titled):
    todos = [
        {"id": 1, "title": "main", "groupId": "g" * 200 + "kept1", "executionOrder": 0, "completed": True},
        {"id": 2, "title": "closed", "groupId": "g" * 200 + "kept1", "verificationMethod": "kept2"},
        {"id": 3, "title": "odd", "assignee": "kept3", "verificationMethod": "x" * 5_000 + " kept4",
         "executionStatus": {"state": "failed", "attempts": 2, "host": "kept5"},
         "executionConfig": {"handler": "kept6", "params": ["kept7"], "toolsRequired": ["kept8"]}},
    ]  # fmt: skip
    bring({"todos": todos, "nextId": 4})
    assert words(everything(tasks)) == words(todos)
    found = titled()
    assert (found["closed"].state, found["odd"].execution_config.tools_required) == ("completed", ["kept8"])
    assert "- executionStatus.attempts: 2" in found["odd"].description


def test_memtasks_other_fields_and_all_that_is_past_a_limit_are_kept(tasks, bring, titled):
    files = {
        "memories/a.json": {"content": "x" * 150_000 + " kept1", "summary": "s" * 5_000 + " kept2", "by": "kept3",
                            "metadata": {"created_at": "kept4", "tags": [f"kept{n}" for n in range(100, 160)]}},
        "contexts/b.json": {"content": "c", "related_tasks": ["kept5"]},
        "tasks/1.json": {"title": "long", "estimate": "kept6", "description": "d" * 100_000,
                         "tags": ["t" * 200 + "kept7"],
                         "progress_notes": [f"kept{n}" for n in range(1_000, 2_100)], "linked_memories": ["kept8"]},
        "tasks/old.txt": "not read",
    }  # fmt: skip
    report = bring(folder(files))
    assert words(everything(tasks)) == words(files)
    assert any("old.txt was not read" in remark for remark in report.remarks)
    assert "kept2099" in tasks.memories.get(titled()["long"].linked_memories[0]).content


def test_imported_notes_count_towards_the_limit_on_their_bytes(tasks, bring):
    note = "é" * limits.NOTE
    bring(folder({"tasks/1.json": {"title": "noted", "progress_notes": [note] * 110}}))
    for _ in range(limits.NOTE_BYTES // len(note.encode()) - 110):
        tasks.update("t1", note=note)
    with pytest.raises(InvalidInputError, match="no room"):
        tasks.update("t1", note=note)


def test_keywords_and_notes_times_are_read_however_they_were_typed(bring, titled):
    note = "2026-01-02T03:04:05Z:\u00a0hello"
    item = {"title": "typed", "status": " Done.", "priority": "\uff28igh", "progress_notes": [note]}
    bring(folder({"tasks/1.json": item}))
    task = titled()["typed"]
    assert (task.state, task.priority) == ("completed", "high")
    assert [(note.at.year, note.text) for note in task.notes] == [(2026, "hello")]


@pytest.mark.parametrize(
    ("text", "cause"), [("\n", "empty"), ("```json\n{}\n```", "fence"), ('{\n// mine\n"todos": []}', "comment")]
)
def test_a_slip_in_a_files_json_is_named(bring, text, cause):
    Path("slip.json").write_text(text)
    with pytest.raises(InvalidInputError, match=cause):
        bring(Path("slip.json"))
