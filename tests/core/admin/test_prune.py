from support.programs import taskloom_json
from support.store import jump, plan


def prune(tasks, *flags):
    """Gives the groups and the number of tasks that went, having checked that a dry run says the same."""
    before = tasks.list().tasks
    dry = taskloom_json("prune", "--older-than", "1d", "--dry-run", *flags)
    assert tasks.list().tasks == before
    assert taskloom_json("prune", "--older-than", "1d", *flags) == dry | {"dryRun": False}
    assert len(before) - len(tasks.list().tasks) == dry["tasks"]
    return dry["groups"], dry["tasks"]


def test_prune_takes_tasks_in_no_group_and_failed_work_when_asked_but_nothing_that_is_needed(tasks):
    first, second, needed, failed, blocker, elsewhere = (
        tasks.add(title).id for title in ("first", "second", "needed", "failed", "failed and needed", "open")
    )
    tasks.update(first, dependencies=[second])  # so the one to go last is met first
    for task_id in (second, first, needed):
        tasks.complete(task_id)
    tasks.cancel(tasks.add("cancelled").id)
    tasks.fail(tasks.submit(plan([needed], [0], groupId="broken")).task_ids[0], "no")
    tasks.fail(tasks.submit(plan([], [elsewhere], groupId="may go on")).task_ids[0], "no")
    tasks.add("waits", dependencies=[blocker])
    for task_id in (failed, blocker):
        tasks.fail(task_id, "no")
    jump(tasks, 2 * 86_400)
    tasks.complete(tasks.add("recent").id)
    assert prune(tasks) == ([], 3)
    assert prune(tasks, "--failed") == (["broken"], 5)
    left = ["failed and needed", "open", "Main", "step 0", "step 1", "waits", "recent"]
    assert [row.title for row in tasks.list().tasks] == left
