from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from support.programs import write_plan
from support.repositories import repository, worktree
from support.store import job, jump, plan, problems
from taskloom import ConflictError, InputOf, InvalidInputError, NotFoundError, Orchestrator, ResultOf
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.automation import chores, project_file
from taskloom_core.automation.timing import Timing
from taskloom_core.projects.settings import Settings
from taskloom_core.store.sweeper import sweep

PARIS = ZoneInfo("Europe/Paris")


def runs(tasks):
    return [one.main_task.group_id for one in reversed(tasks.overview().groups)]


def tick(tasks, seconds):
    jump(tasks, seconds)
    sweep(tasks.engine, chores.do)


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        ("2027-03-27", ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]),
        ("2027-10-30", ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]),
    ],
)
def test_a_daily_time_comes_once_a_day_across_a_change_of_clocks_whenever_it_is_asked(day, expected):
    start, timing = (
        round(datetime.fromisoformat(day).replace(tzinfo=PARIS).timestamp() * 1000),
        Timing("30 2 * * *", None, "Europe/Paris"),
    )
    ticks = {timing.after(start + minutes * 60_000) for minutes in range(0, 49 * 60, 10)}
    assert [f"{datetime.fromtimestamp(one / 1000, PARIS):%d %H:%M%z}" for one in sorted(ticks)] == expected


def test_many_processes_make_one_run_of_a_tick_and_one_of_all_that_were_missed(tasks):
    found = tasks.set_schedule("often", plan({}), every="10m", overlap="allow")
    assert "No process is alive" in found.warnings[0]
    jump(tasks, 3_000)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: sweep(tasks.engine, chores.do), range(8)))
    assert runs(tasks) == ["often-1"]
    [status] = (later := tasks.schedules()).schedules
    assert ((status.next_run_at - found.schedules[0].next_run_at).total_seconds(), later.warnings) == (3_000, None)


def test_a_tick_waits_for_the_last_run_and_only_the_latest_ended_runs_are_kept(tasks):
    tasks.set_schedule("job", plan({}), every="1h", keep=1)
    for _ in range(2):
        tick(tasks, 3_600)
    with pytest.raises(ConflictError, match="has not ended"):
        tasks.run_schedule("job")
    assert (runs(tasks), bool(tasks.schedules().schedules[0].last_skipped_at)) == (["job-1"], True)
    tasks.fail("t2", "no")
    tasks.set_schedule("job", plan({}), every="1h", keep=1, overlap="allow")
    for _ in range(2):
        tick(tasks, 3_600)
    assert runs(tasks) == ["job-3", "job-5"]
    tasks.delete_schedule("job")
    tick(tasks, 3_600)
    assert (len(runs(tasks)), tasks.schedules().schedules) == (2, [])


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"cron": "61 * * * *"}, "not a cron expression"),
        ({"cron": "0 0 30 2 *"}, "not a cron expression"),
        ({"cron": "@daily", "timezone": "Europe/Pariss"}, 'Did you mean "Europe/Paris"'),
        ({"every": "soon"}, "such as 30d"),
        ({}, "either cron or every"),
        ({"every": "1h", "inputs": {"a": 1}}, "no input"),
        ({"every": "1h", "plan": plan([1], [0])}, "cycle"),
        ({"every": "1h", "plan": plan(["t99"])}, "no task t99"),
    ],
)
def test_a_bad_schedule_is_refused_when_it_is_set(tasks, rules, cause):
    with pytest.raises((InvalidInputError, NotFoundError), match=cause):
        tasks.set_schedule("bad", **{"plan": plan({})} | rules)
    assert tasks.schedules().schedules == []


def test_a_tick_whose_plan_is_refused_is_passed_over_with_the_reason(tasks):
    tasks.set_schedule("job", plan([tasks.add("needed").id]), every="1h")
    tasks.delete("t1")
    tick(tasks, 3_600)
    assert (runs(tasks), "no task t1" in tasks.schedules().schedules[0].last_error) == ([], True)


def test_a_schedule_keeps_its_plans_references_inputs_and_data_through_an_export(tasks):
    params = {"who": InputOf("who"), "from": ResultOf(0), "data": {"fromTask": "no"}}
    tasks.set_schedule("job", plan({}, job("work", params), inputs={"who": {}}), every="1h", inputs={"who": "ada"})
    with Orchestrator.connect(workspace="copy") as copy:
        assert importing.run(copy.engine, export_file.read(export_file.export(tasks.engine))).schedules == 1
        assert copy.get(copy.run_schedule("job").task_ids[1]).execution_config.params == params | {
            "who": "ada",
            "from": ResultOf("t2"),
        }
        assert problems(copy) == []


def test_a_file_sets_and_removes_only_its_own_schedules_and_a_linked_worktree_changes_none(tasks):
    def start_in(directory):
        with chdir(directory):
            project_file.store(tasks.engine, Settings.load())
        return {one.name: one.next_run_at for one in tasks.schedules().schedules}

    entry = f'[schedules.nightly]\nevery = "1h"\nplan = "{Path(write_plan(plan({}))).absolute()}"'
    main = repository("main", {"taskloom.toml": entry})
    (worktree(main, "branch") / "taskloom.toml").write_text("")
    tasks.set_schedule("by-call", plan({}), every="1d")
    first = start_in(main)
    jump(tasks, 7_200)
    assert first.keys() == {"by-call", "nightly"}
    assert start_in("branch") == start_in(".") == start_in(main) == first
    (main / "taskloom.toml").write_text(entry.replace('every = "1h"', 'cron = "x"'))
    with pytest.raises(InvalidInputError, match=r"\[schedules.nightly\]"):
        start_in(main)
    (main / "taskloom.toml").write_text("")
    assert start_in(main).keys() == {"by-call"}
