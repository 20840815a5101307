from pathlib import Path

from support.store import jump, plan
from taskloom_core.automation import chores, project_file
from taskloom_core.claiming.worker_session import Session
from taskloom_core.projects.settings import Settings
from taskloom_core.store.sweeper import sweep

HOOKS = '[hooks]\nfailed = "alert"\nneeds_person = "alert"\ncompleted = "alert"'


def configure(tasks, text):
    Path("taskloom.toml").write_text(text)
    project_file.store(tasks.engine, Settings.load())


def events(tasks):
    return [tasks.get(row.id).execution_config.params["event"] for row in tasks.list(query="Hook").tasks]


def test_each_event_makes_one_task_and_earlier_failures_make_none(tasks):
    tasks.fail(tasks.add("long ago").id, "no")
    configure(tasks, HOOKS)
    group = tasks.submit(plan({}, {"assignee": "human"}, groupId="release"))
    broken, persons = group.task_ids
    stalled = tasks.add("elsewhere", dependencies=[broken]).id
    tasks.fail(broken, "Disk full")
    tasks.answer(persons, "Yes")
    tasks.skip(broken)
    assert [(one["hook"], one["taskId"], one.get("outcome") or one["need"]) for one in events(tasks)] == [
        ("needs_person", persons, "task"),
        ("failed", stalled, "stalled"),
        ("failed", "t2", "failed"),
        ("completed", "t2", "completed"),
    ]
    assert events(tasks)[2].items() >= {"groupId": "release", "causeId": broken, "error": "Disk full"}.items()


def test_a_hooks_own_task_sets_off_no_hook(tasks):
    configure(tasks, HOOKS)
    tasks.complete(tasks.add("one").id)
    tasks.complete(tasks.add("two").id)
    worker = Session(tasks.engine, "worker", ["alert"])
    worker.enlist({"alert": "{}"}, {})
    first, second = worker.exchange(1, [], 9).assignments
    worker.report([first.failed("no", None, False), second.completed("1")])
    assert len(events(tasks)) == 2


def test_retention_deletes_what_ended_long_ago_and_spares_what_is_open_or_needed(tasks):
    def left_after(days):
        jump(tasks, days * 86_400)
        sweep(tasks.engine, chores.do)
        return [row.title for row in tasks.list().tasks]

    tasks.complete(tasks.add("before it was set").id)
    configure(tasks, '[retention]\ncompleted = "30d"\nfailed = "90d"')
    tasks.complete(tasks.submit(plan({})).task_ids[0])
    tasks.fail(tasks.add("failed").id, "no")
    tasks.complete(needed := tasks.add("needed").id)
    tasks.add("open", dependencies=[needed])
    assert len(left_after(29)) == 6
    assert left_after(2) == ["failed", "needed", "open"]
    assert left_after(60) == ["needed", "open"]
    tasks.delete("t6")
    assert left_after(1) == []


def test_a_question_names_its_asker_and_its_answer_sets_off_nothing(tasks):
    configure(tasks, HOOKS)
    [asker] = tasks.submit(plan({}, groupId="release")).task_ids
    tasks.answer(tasks.ask("Which?", task_id=asker).id, "That one")
    [event] = events(tasks)
    assert event.items() >= {"need": "question", "askedBy": asker, "groupId": "release"}.items()
