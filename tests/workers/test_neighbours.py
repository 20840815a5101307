"""One task's trouble costs no other task anything, and a stopped task never runs beside itself."""

import signal
import time
from pathlib import Path

import pytest

from support.programs import child_of, is_alive, record, started, stop, worker
from support.store import elapse, job, plan
from support.waiting import until


def submit(tasks, *subtasks):
    return tasks.submit(plan(*subtasks)).task_ids


def outcomes(tasks, task_id):
    return [attempt.outcome for attempt in tasks.get(task_id).history or ()]


def finishes_at_first_try(tasks, task_id, name):
    Path(name).touch()
    until(lambda: tasks.get(task_id).state in ("completed", "failed"))
    return (outcomes(tasks, task_id), len(started(name))) == (["completed"], 1)


def test_python_that_overruns_or_is_cancelled_is_interrupted_and_its_process_lives(tasks):
    with worker() as process:
        child = child_of(process)
        quick = {"timeoutSeconds": 0.3, "maxAttempts": 1}
        healthy, cancelled, *timed = submit(
            tasks,
            job("gate", {"name": "healthy"}),
            job("gate", {"name": "cancelled"}),
            job("gate", {"name": "sync"}, **quick),
            job("gate_on_thread", {"name": "thread"}, **quick),
            job("blocks_loop", {"name": "loop"}, **quick),
            job("leaves_running", {"name": "shell", "what": "program"}, **quick),
        )
        until(lambda: started("cancelled"))
        tasks.cancel(cancelled)
        until(lambda: all(tasks.get(task_id).state == "failed" for task_id in timed))
        assert not any(map(is_alive, started("shell.offspring")))
        for name in ("cancelled", "sync", "thread", "loop"):
            Path(name).touch()
        assert finishes_at_first_try(tasks, healthy, "healthy")
        assert is_alive(child.pid)
    assert [name for event, name, _ in record() if event == "end"] == ["healthy"]
    assert {tasks.get(task_id).execution_status.last_error for task_id in timed} == {"Timed out after 0.3 s."}


@pytest.mark.parametrize(
    ("handler", "params"),
    [
        ("deaf", {}),
        ("gate_on_thread", {"is_deaf": True}),
        ("leaves_running", {"what": "thread"}),
        ("leaves_running", {"what": "fork"}),
    ],
)
def test_code_that_lingers_retires_its_process_and_its_task_waits_for_that_to_end(tasks, handler, params):
    with worker() as process:
        old = child_of(process)
        healthy, stuck = submit(
            tasks,
            job("gate", {"name": "healthy"}, retryOnFailure=False),
            job(handler, {"name": "stuck", **params}, timeoutSeconds=0.3),
        )
        until(lambda: "did not stop" in process.log.read_text())
        [fresh] = submit(tasks, job("step", {"i": 1}))
        until(lambda: tasks.get(fresh).completed)
        assert (started(1) != [old.pid], started("stuck"), tasks.get(stuck).state) == (True, [old.pid], "running")
        lingering = [old.pid, *started("stuck.offspring")]
        assert finishes_at_first_try(tasks, healthy, "healthy")
        until(lambda: len(started("stuck")) == 2)
        assert not any(map(is_alive, lingering))
    assert tasks.get(stuck).history[0].error == "Timed out after 0.3 s."


def test_a_task_that_is_reset_does_not_start_while_its_code_still_runs(tasks):
    with worker() as process:
        healthy, stuck = submit(tasks, job("gate", {"name": "healthy"}), job("deaf", {"name": "stuck"}))
        [old] = until(lambda: started("stuck"))
        with worker():
            tasks.reset(stuck)
            until(lambda: process.log.read_text().count(" slots.") == 2)
            assert started("stuck") == [old]
            assert finishes_at_first_try(tasks, healthy, "healthy")
            until(lambda: len(started("stuck")) == 2)
            assert not is_alive(old)


def test_a_blocked_event_loop_times_out_no_neighbour_and_holds_back_no_result(tasks):
    with worker():
        sync, waiting = submit(
            tasks,
            job("gate", {"name": "sync"}, timeoutSeconds=2),
            job("gate_async", {"name": "async"}, timeoutSeconds=2),
            job("blocks_loop", {"name": "blocker"}),
        )[:2]
        until(lambda: started("blocker"))
        assert finishes_at_first_try(tasks, sync, "sync")
        time.sleep(2.3)  # past both timeouts
        Path("async").touch()
        Path("blocker").touch()
        assert finishes_at_first_try(tasks, waiting, "async")
    assert outcomes(tasks, sync) == ["completed"]


def test_a_handler_that_returned_in_time_has_not_timed_out_however_late_redis_hears_of_it(tasks, server):
    with worker():
        [task_id] = submit(tasks, job("reports_then_gate", {"name": "a"}, timeoutSeconds=1.5))
        Path("a").touch()
        until(lambda: started("a.before"))
        server.client.client_pause(4_000)
        Path("a.before").touch()
        assert finishes_at_first_try(tasks, task_id, "a")
    assert [note.text for note in tasks.get(task_id).notes] == ["working"]


def test_after_a_crash_each_task_runs_alone_and_only_a_crash_there_is_a_loss(tasks):
    with worker():
        healthy, first = submit(tasks, job("gate", {"name": "healthy"}), job("crash_at_gate", {"name": "first"}))
        until(lambda: started("healthy") and started("first"))
        Path("first").touch()
        until(lambda: tasks.get(first).state == "failed")
        Path("second").touch()
        [second] = submit(tasks, job("crash_at_gate", {"name": "second"}))
        until(lambda: tasks.get(second).state == "failed")
        Path("healthy").touch()
        until(lambda: tasks.get(healthy).completed)
    assert (outcomes(tasks, healthy), tasks.get(healthy).execution_status.attempts) == (["lost", "completed"], 1)
    assert started("healthy")[1] not in started("first") + started("second")
    assert outcomes(tasks, first) == ["lost"] * 4
    assert "signal 11" in tasks.get(first).execution_status.last_error


def test_a_note_after_the_lease_has_lapsed_starts_nothing(tasks, server):
    with worker() as process:
        [task_id] = submit(tasks, job("reports_then_gate", {"name": "a"}))
        until(lambda: started("a.before"))
        child = child_of(process)
        process.send_signal(signal.SIGSTOP), child.suspend()
        until(lambda: elapse(tasks, 11) or tasks.get(task_id).state == "ready")
        Path("a.before").touch(), Path("a").touch()
        child.resume(), process.send_signal(signal.SIGCONT)
        until(lambda: tasks.get(task_id).completed)


def test_forks_die_with_a_killed_worker(tasks):
    with worker() as process:
        submit(tasks, job("leaves_running", {"name": "a", "what": "fork"}))
        [fork] = until(lambda: started("a.offspring"))
        stop(process, signal.SIGKILL)
        until(lambda: not is_alive(fork))


def test_one_sigterm_gives_tasks_back_after_the_grace(tasks):
    with worker("--grace", "0.2") as process:
        [task_id] = submit(tasks, job("deaf", {"name": "a"}))
        until(lambda: started("a"))
        assert stop(process) == 0
    assert (tasks.get(task_id).state, outcomes(tasks, task_id)) == ("ready", ["interrupted"])
