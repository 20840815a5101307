from support.store import plan


def test_a_chain_is_offered_one_step_at_a_time(tasks):
    group = tasks.submit(plan([], [0], [1]))
    for task_id in group.task_ids:
        assert [row.id for row in tasks.ready().tasks] == [task_id]
        tasks.complete(task_id)
    assert tasks.get(group.main_task_id).completed
