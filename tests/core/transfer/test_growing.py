"""Importing a file again, after it or the workspace has changed."""

import hashlib
import json
from pathlib import Path

from taskloom import Orchestrator
from taskloom_core.admin.transfer import export_file


def task(number, title, *subtasks, status="pending", **more):
    return {"id": number, "title": title, "status": status, "subtasks": list(subtasks), **more}


def tag(created, *tasks):
    return {"master": {"metadata": {"created": created}, "tasks": list(tasks)}}


def test_a_tag_is_recognised_by_its_tasks_when_its_creation_time_changes(bring, titled):
    first, second = task(1, "Set up", description="the shop"), task(2, "Sell")
    bring(tag("2026-01-01T00:00:00Z", first, second))
    first["details"] = "added since"
    second["subtasks"].append(task(1, "Basket"))
    assert bring(tag("2026-02-02T00:00:00Z", first, second, task(3, "Ship"))).tasks == 2
    assert bring(tag(None, first, second, task(3, "Ship"))).tasks == 0
    found = titled()
    assert (found["Basket"].parent_id, found["Ship"].parent_id) == (found["Sell"].id, found["master"].id)


def test_origins_are_those_that_store_format_1_has(tasks, bring):
    bring(tag("2026-01-01T00:00:00Z", task(1, "Set up")))
    origin = hashlib.sha256(b'["task","Task Master","master/1",1767225600000,"Set up"]').hexdigest()[:24]
    assert tasks.engine.redis.hget(tasks.engine.prefix + "origins", origin) == b"2"


def test_projects_with_the_same_tag_and_ids_stay_apart(tasks, bring):
    times = [None, None, "2026-01-01", "2026-01-01", "2026-03-03"]
    projects = [
        [task(1, "Set up", description=f"project {n}"), task(2, f"Build {n}"), task(3, f"Test {n}")] for n in range(5)
    ]
    assert [bring(tag(time, *project)).tasks for time, project in zip(times, projects, strict=True)] == [4] * 5
    for n, (time, project) in enumerate(zip(times, projects, strict=True)):
        assert bring(tag(time, *project, task(4, "Release"))).tasks == 1
        assert tasks.get(f"t{21 + n}").group_id == "master" + "-" * n


def test_aiyas_groups_of_one_name_stay_apart_and_grow(bring, titled):
    def todos(*titles):
        return {"todos": [{"id": n, "title": title, "groupId": "g", "tags": ["x"]} for n, title in enumerate(titles)]}

    assert [bring(todos(*titles)).tasks for titles in ("a", "b", "bc", "ad")] == [2, 2, 1, 1]
    assert [titled()[title].group_id for title in "abcd"] == ["g", "g-", "g-", "g"]


def test_a_done_parent_closes_its_open_subtasks_and_says_so_once(bring, titled):
    stale = task(1, "stale", task(1, "deep"), status="in-progress")
    file = tag(None, task(1, "done", stale, task(2, "dropped", status="cancelled"), status="done"))
    assert bring(file).remarks == [
        'master/1.1 "stale" is closed, because its parent is done.',
        'master/1.1.1 "deep" is closed, because its parent is done.',
    ]
    assert [one.state for one in titled().values()] == ["completed"] * 4 + ["cancelled"]
    assert "in-progress" in titled()["stale"].notes[0].text
    assert bring(file).remarks == []


def test_new_subtasks_join_a_parent_in_any_state_without_undoing_work(tasks, bring, titled):
    names = ["open", "completed", "cancelled", "claimed", "deleted", "built on", "answered", "started"]
    parents = [task(number, name) for number, name in enumerate(names, 1)]
    parents[-1]["dependencies"] = [6]
    bring(tag(None, *parents))
    ids = {title: one.id for title, one in titled().items()}
    tasks.set_state(ids["completed"], "completed")
    tasks.set_state(ids["answered"], "completed", result="what it made")
    tasks.set_state(ids["built on"], "completed")
    tasks.set_state(ids["cancelled"], "cancelled")
    tasks.start(ids["started"])
    tasks.claim(todoId=ids["claimed"])
    tasks.delete(ids["deleted"])
    for parent in parents:
        parent["subtasks"].append(task(1, f"in {parent['title']}"))
    remarks, found = bring(tag(None, *parents)).remarks, titled()
    titles = {one.id: title for title, one in found.items()}
    assert {name: (titles[found[f"in {name}"].parent_id], found[f"in {name}"].state) for name in names} == {
        "open": ("open", "ready"),
        "completed": ("completed", "ready"),
        "cancelled": ("cancelled", "cancelled"),
        "claimed": ("master", "ready"),
        "deleted": ("deleted", "ready"),
        "built on": ("master", "ready"),
        "answered": ("master", "ready"),
        "started": ("started", "ready"),
    }
    assert [remark.split('"')[1] for remark in remarks] == [
        "completed",
        "in cancelled",
        "in claimed",
        "in built on",
        "in answered",
    ]
    assert (found["completed"].completed, found["claimed"].state) == (False, "running")
    tasks.set_state(found["in completed"].id, "completed")
    assert (tasks.get(ids["completed"]).completed, found["answered"].result) == (True, "what it made")


def test_a_later_export_adds_its_new_subtasks_under_their_parents(tasks, bring, titled):
    with Orchestrator.connect(workspace="source") as source:
        source.submit({"mainTask": {"title": "main"}, "subtasks": [{"title": "first"}], "groupId": "g"})
        for _ in range(2):
            Path("all.jsonl").write_text("\n".join(export_file.export(source.engine)))
            bring(Path("all.jsonl"))
            source.add("later", groupId="g", tags=["x"])
    assert (titled()["later"].parent_id, titled()["later"].execution_order) == ("t1", 2)
    assert json.loads(tasks.engine.redis.hget(tasks.engine.prefix + "tags", "3")) == ["x"]


def test_a_started_parent_hands_down_no_dependency_on_its_own_subtask(bring, titled):
    subtasks = [task(1, "done", status="done"), task(2, "named"), task(3, "free")]
    report = bring(tag(None, task(1, "parent", *subtasks, dependencies=["1.2"])))
    assert ([edge.reason for edge in report.left_out], titled()["free"].state) == (["it would close a cycle"], "ready")


def test_more_subtasks_than_one_call_can_take_all_join_their_parents(tasks, bring):
    parents = [task(n, f"parent {n}", status="done" if n % 2 else "pending") for n in range(1, 701)]
    bring(tag(None, *parents))
    for parent in parents:
        parent["subtasks"] = [task(1, "done", status="done"), task(2, "open", dependencies=[1])]
    assert bring(tag(None, *parents)).tasks == 1_400
    assert [(tasks.get(one).subtask_count, tasks.get(one).state) for one in ("t700", "t701")] == [
        (2, "completed"),
        (2, "running"),
    ]
