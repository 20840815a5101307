import json
import os
from pathlib import Path

import pytest

from support.programs import taskloom, taskloom_json, worker, write_plan
from support.store import finish, job, plan, problems
from taskloom import Orchestrator, ResultOf
from taskloom_core.todos.private_lists import Space


def by_title(tasks):
    return {row.title: tasks.get(row.id) for row in tasks.list(limit=1_000).tasks}


def needs(found, title):
    titles = {task.id: name for name, task in found.items()}
    return [titles[other] for other in found[title].dependencies or ()]


def import_twice(tasks, path):
    dry = taskloom_json("import", path, "--dry-run")
    assert tasks.engine.redis.dbsize() == 0
    report = taskloom_json("import", path)
    assert dry == report | {"dryRun": True}
    found = by_title(tasks)
    again = taskloom_json("import", path)
    assert (again["tasks"], again["memories"], by_title(tasks)) == (0, 0, found)
    return report, found


def test_task_masters_untidy_file_keeps_every_task_and_every_edge_that_can_hold(tasks):
    def task(number, title, *dependencies, status="pending", **more):
        return {"id": number, "title": title, "dependencies": dependencies, "status": status, **more}

    subtasks = [task(1, "first", status="done"), task(2, "second", 1, "1.1"), task(10, "tenth", 7)]
    file = {
        "master": {
            "tasks": [
                task(1, "parent", subtasks=subtasks, priority="critical", details="How"),
                task("2", "loop a", 3),
                task(3, "loop b", "2", 99),
                task(3, "twin", status="in-progress"),
                task(5, "done early", 2, status="Done"),
                task(6, "after tenth", "1.10"),
                task(7, "dropped", status="cancelled"),
            ]
        },
        "feature": {"tasks": [task(1, "closed", status="done", subtasks=[task(1, "still open")])]},
    }
    report, found = import_twice(tasks, write_plan(file))
    assert len(found) == report["tasks"] == 14
    assert sorted((edge["task"], edge["reason"][:12]) for edge in report["leftOut"]) == [
        ('master/2 "loop a"', "it would clo"),
        ('master/3 "loop b"', "there is no "),
        ('master/5 "done early"', "work on the "),
    ]
    assert [needs(found, title) for title in ("second", "tenth", "loop b", "after tenth")] == [
        ["first"],
        ["dropped"],
        ["loop a"],
        ["tenth"],
    ]
    assert (found["second"].parent_id, found["parent"].priority, found["parent"].group_id) == (
        found["parent"].id,
        "high",
        "master",
    )
    assert [found[title].state for title in ("twin", "done early", "dropped", "closed")] == [
        "ready",
        "completed",
        "cancelled",
        "completed",
    ]
    assert len(report["remarks"]) == 2

    file["master"]["tasks"].append(task(8, "added later", 5))
    assert taskloom_json("import", write_plan(file))["tasks"] == 1
    assert needs(by_title(tasks), "added later") == ["done early"]


def test_aiyas_file_is_done_by_either_mark_and_starts_nothing(tasks):
    todos = [
        {"id": "1", "title": "Main", "groupId": "g", "executionOrder": 0, "createdAt": "2026-05-01T10:00:00.000Z"},
        {"id": "2", "title": "by flag", "groupId": "g", "completed": True, "executionStatus": {"state": "pending"}},
        {"id": 3, "title": "by state", "groupId": "g", "completed": False, "executionStatus": {"state": "completed"}},
        {"id": "4", "title": "busy", "groupId": "g", "dependencies": [2, "3"], "executionStatus": {"state": "running"},
         "executionConfig": {"handler": "step", "params": {"i": 1.10}}},
    ]  # fmt: skip
    report, found = import_twice(tasks, write_plan({"todos": todos}))
    assert (report["leftOut"], [task.state for task in found.values()]) == (
        [],
        ["running", "completed", "completed", "ready"],
    )
    assert (found["busy"].execution_config.handler, found["busy"].execution_config.params) == (None, {"i": 1.1})
    assert found["Main"].created_at.isoformat() == "2026-05-01T10:00:00+00:00"


def test_memtasks_folder_brings_memories_links_and_notes(tasks):
    files = {
        "memories/ab.json": {"id": "ab", "content": "kept", "metadata": {"tags": ["m"], "created_at": "2026-01-01"}},
        "contexts/cd.json": {"id": "cd", "summary": "s", "content": "context"},
        "tasks/1.json": {"id": "1", "title": "a", "status": "todo", "linked_memories": ["ab"], "due_date": "31/01/2030",
                         "progress_notes": ["2026-01-02T03:04:05.000Z: hello"], "depends_on": ["1"]},
    }  # fmt: skip
    for name, content in files.items():
        Path("memtask", name).parent.mkdir(parents=True)
        Path("memtask", name).write_text("\ufeff" + json.dumps(content))
    report, found = import_twice(tasks, "memtask")
    assert (report["memories"], len(report["leftOut"])) == (2, 1)
    assert tasks.memories.get(found["a"].linked_memories[0]).content == "kept"
    assert [note.text for note in found["a"].notes] == ["hello", "Its due date was 31/01/2030."]


def test_an_export_imports_as_the_same_workspace(tasks):
    tasks.delete(tasks.add("gone").id)
    with worker():
        expand = job("expand", {"subtasks": [{"title": "part", **job("echo", {"value": [10**19, []]})}]})
        finish(tasks, job("flaky", {"failures": 1}), expand, job("ends", {"how": "permanent"}), [2])
    tasks.submit(
        plan(
            job("echo", {"value": ResultOf("t4")}),
            {"verificationMethod": "look", "tags": ["x"]},
            [],
            groupId="named",
        )
    )
    tasks.set_state("t10", "completed", note="a note")
    tasks.start("t11")
    tasks.memories.delete(tasks.memories.add("gone").id)
    tasks.add("linked", memories=[tasks.memories.add("line\u2028break", "summary", ["t"]).id], dueDate="2020-01-01")
    tasks.delete(tasks.add("gone too").id)
    Space(tasks.engine, "bo", "list").revise(
        lambda todos: todos.add("child", parent=todos.add("top", label="x").number).set_status("completed")
    )
    Space(tasks.engine, "bo", "focus").revise(lambda stack: setattr(stack, "focus", stack.add("now").number))

    taskloom("export", "all.jsonl")
    assert taskloom_json("import", "all.jsonl")["tasks"] == 0
    for _ in range(2):
        taskloom("import", "all.jsonl", "--workspace", "copy")
    original = Path("all.jsonl").read_text()
    assert taskloom("export", "--workspace", "copy").stdout == original.replace(
        '"workspace":"default"', '"workspace":"copy"'
    )
    with Orchestrator.connect(workspace="copy") as copy, worker("--workspace", "copy"):
        assert (copy.wait(["t9"], 30).outcome, copy.get("t9").result) == ("completed", [[10**19, []]])
        assert (copy.add("next").id, copy.memories.add("next").id, problems(copy)) == ("t14", "m3", [])

    Path("cut.jsonl").write_text(original.rpartition('{"space"')[0])
    assert "not whole" in taskloom("import", "cut.jsonl", "--workspace", "other", code=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "not valid JSON"), ("[]", "not a Taskloom export"), ('{"todos": [1]}', "should be an object"),
     ('{"taskloom": {"format": 3}}', "export format 3"), ('{"todos": [],\n}', "trailing comma")],
)  # fmt: skip
def test_a_file_that_cannot_be_imported_is_refused_with_its_cause(tasks, text, cause):
    Path("file.json").write_text(text)
    assert cause in taskloom("import", "file.json", code=2).stderr


def test_another_projects_tasks_come_in_too_however_odd_their_values(tasks):
    def project(created, **more):
        subtask = {
            "id": 1,
            "title": "done",
            "status": "done",
            "subtasks": [{"id": 1, "title": "deep", "status": "done"}],
        }
        task = {"id": 1, "title": "Set up", "status": "in-progress", "subtasks": [subtask], **more}
        return write_plan({"master": {"metadata": {"created": created}, "tasks": [task]}})

    taskloom("import", project("2026-01-01T00:00:00Z"))
    assert taskloom_json("import", project("2026-02-02T00:00:00Z", details="\ud83d" + "x" * 110_000))["tasks"] == 4
    second = tasks.get("t6")
    assert (second.completed, second.group_id, len(second.notes)) == (False, "master-", 4)


def test_open_subtasks_keep_a_dependency_that_their_parent_cannot(tasks):
    subtasks = [{"id": 1, "title": "done", "status": "done"}, {"id": 2, "title": "open"}]
    cousin = {"id": 1, "title": "cousin", "dependencies": [2]}
    file = {"tasks": [
        {"id": 1, "title": "first"},
        {"id": 2, "title": "half done", "dependencies": [1], "subtasks": subtasks},
        {"id": 3, "title": "knot", "subtasks": [cousin]},
    ]}  # fmt: skip
    subtasks[1]["dependencies"] = [3]
    assert len(taskloom_json("import", write_plan(file))["leftOut"]) == 2
    subtasks.append({"id": 3, "title": "later"})
    taskloom("import", write_plan(file))
    found = by_title(tasks)
    assert ("first" in needs(found, "open"), needs(found, "later"), found["later"].state) == (
        True,
        ["first"],
        "pending",
    )
    assert found["later"].parent_id == found["half done"].id


def test_export_to_a_named_pipe_goes_through_it(tasks, tmp_path):
    tasks.add("piped")
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        taskloom("export", pipe)
        assert reader.read().decode() == taskloom("export").stdout
    assert pipe.is_fifo()
