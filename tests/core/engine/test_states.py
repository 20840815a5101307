import pytest

from taskloom import ConflictError

MOVES = ("pending", "ready", "running", "completed", "failed", "cancelled")
NO = None
# The state that each of MOVES leads to, or NO if it is refused.
TABLE = {
    "pending": ("pending", NO, NO, NO, NO, "cancelled"),
    "scheduled": ("scheduled", "ready", NO, NO, NO, "cancelled"),
    "ready": ("ready", "ready", "running", "completed", "failed", "cancelled"),
    "running": ("ready", "ready", NO, "completed", "failed", "cancelled"),
    "verifying": (NO, NO, NO, NO, "failed", "cancelled"),
    "completed": ("ready", "ready", NO, "completed", NO, NO),
    "failed": ("ready", "ready", NO, NO, NO, NO),
    "cancelled": ("ready", "ready", NO, NO, NO, "cancelled"),
}


def task_in(tasks, state):
    if state == "pending":
        task = tasks.add("task", dependencies=[tasks.add("gate").id])
    elif state == "scheduled":
        task = tasks.add("task", executionConfig={"notBefore": "2200-01-01T00:00:00Z"})
    elif state == "verifying":
        task = tasks.complete(tasks.add("task", verificationMethod="look").id).task
    else:
        task = tasks.set_state(tasks.add("task").id, state).task
    assert task.state == state
    return task


@pytest.mark.parametrize("state", TABLE)
def test_each_move_follows_the_table_and_a_refused_one_changes_nothing(tasks, state):
    def outcome(move):
        task = task_in(tasks, state)
        try:
            return tasks.set_state(task.id, move, note="moved").task.state
        except ConflictError as error:
            message = str(error)
        assert message.startswith(f'{task.id} "task"')
        assert tasks.get(task.id) == task
        return NO

    assert tuple(map(outcome, MOVES)) == TABLE[state]


def test_a_reset_sends_any_state_back_to_wait_for_what_it_must(tasks):
    for state in TABLE:
        task = task_in(tasks, state)
        tasks.reset(task.id)
        assert tasks.get(task.id).state == (state if state in ("pending", "scheduled") else "ready")


def test_only_stopped_or_scheduled_work_can_be_retried(tasks):
    for state in TABLE:
        task = task_in(tasks, state)
        if state in ("failed", "cancelled", "scheduled"):
            assert tasks.retry(task.id).task.state == "ready"
        else:
            with pytest.raises(ConflictError, match="nothing to retry"):
                tasks.retry(task.id)
