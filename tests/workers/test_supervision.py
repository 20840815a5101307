import signal
from pathlib import Path

from support.programs import HANDLERS, child_of, is_alive, record, started, stop, worker
from support.servers import RedisServer
from support.store import elapse, job, plan, problems
from support.waiting import until
from taskloom import Orchestrator


def submit(tasks, *subtasks):
    return tasks.submit(plan(*subtasks)).task_ids


def outcomes(tasks, task_id):
    return [attempt.outcome for attempt in tasks.get(task_id).history or ()]


def happened(event, name):
    return any(entry[:2] == (event, name) for entry in record())


def test_a_worker_never_claims_more_than_it_can_start_and_reports_without_waiting_for_neighbours(tasks):
    with worker("--concurrency", "2"):
        a, b, c = submit(tasks, *(job("gate", {"name": name}) for name in "abc"))
        until(lambda: started("a") and started("b"))
        assert tasks.get(c).state == "ready"
        Path("b").touch()
        until(lambda: tasks.get(b).completed and started("c"))
        assert tasks.get(a).state == "running"


def test_a_timeout_or_cancel_stops_a_willing_handler_and_spares_its_process(tasks):
    with worker() as process:
        child = child_of(process)
        timed, cancelled, polite = submit(
            tasks,
            job("gate_async", {"name": "a"}, timeoutSeconds=0.2, maxAttempts=1),
            job("gate_async", {"name": "b"}),
            job("polite", {"name": "c"}),
        )
        until(lambda: started("b") and started("c"))
        tasks.cancel(cancelled)
        tasks.delete(polite)
        until(lambda: all(happened("cancelled", name) for name in "abc") and tasks.get(timed).state == "failed")
        assert tasks.get(timed).execution_status.last_error == "Timed out after 0.2 s."
        submit(tasks, job("step", {"i": 1}))
        assert until(lambda: started(1)) == [child.pid]
    assert outcomes(tasks, cancelled) == ["cancelled"]


def test_a_handler_that_holds_the_interpreter_is_killed_when_cancelled(tasks):
    with worker() as process:
        child = child_of(process)
        [task_id] = submit(tasks, job("hog"))
        until(lambda: tasks.get(task_id).state == "running")
        tasks.cancel(task_id)
        until(lambda: not is_alive(child.pid))
        [next_id] = submit(tasks, job("step", {"i": 1}))
        until(lambda: tasks.get(next_id).completed)


def test_a_killed_workers_child_dies_and_its_task_runs_elsewhere(tasks):
    with worker() as process:
        [task_id] = submit(tasks, job("gate", {"name": "a"}))
        [pid] = until(lambda: started("a"))
        stop(process, signal.SIGKILL)
        until(lambda: not is_alive(pid))
    Path("a").touch()
    elapse(tasks, 11)
    with worker():
        until(lambda: tasks.get(task_id).completed)
    assert outcomes(tasks, task_id) == ["lost", "completed"]


def test_a_warm_shutdown_finishes_what_is_running_and_starts_nothing(tasks):
    with worker() as process:
        first, second = submit(tasks, job("gate", {"name": "a"}), job("step", {"i": 1}, [0]))
        until(lambda: started("a"))
        process.send_signal(signal.SIGTERM)
        until(lambda: "finish" in process.log.read_text())
        Path("a").touch()
        assert process.wait(30) == 0
    assert (tasks.get(first).state, tasks.get(second).state) == ("completed", "ready")
    assert not any(handler.live_workers for handler in tasks.handlers())


def test_a_cold_shutdown_gives_tasks_back_at_no_cost(tasks):
    with worker() as process:
        [task_id] = submit(tasks, job("gate", {"name": "a"}))
        until(lambda: started("a"))
        until(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
    task = tasks.get(task_id)
    assert (task.state, task.execution_status.attempts, outcomes(tasks, task_id)) == ("ready", 1, ["interrupted"])


def test_an_outage_interrupts_no_handler_and_reruns_nothing(tmp_path, monkeypatch):
    with RedisServer(tmp_path / "redis", "--appendfsync", "always") as server:
        monkeypatch.setenv("TASKLOOM_REDIS_URL", server.url)
        with Orchestrator.connect() as tasks, worker():
            group = tasks.submit(
                plan(job("gate", {"name": "a"}), job("gate_async", {"name": "b"}), job("step", {"i": 1}, [0, 1]))
            )
            until(lambda: started("a") and started("b"))
            server.kill()
            Path("a").touch()
            until(lambda: happened("end", "a"))
            server.start()
            until(lambda: tasks.get(group.task_ids[0]).completed)
            Path("b").touch()
            assert tasks.wait(group.group_id, 30).outcome == "completed"
            assert problems(tasks) == []
    assert [name for event, name, _ in record() if event == "start"].count("a") == len(started("b")) == 1


def test_several_processes_share_the_work(tasks):
    with worker("--processes", "2", "--concurrency", "1", count=2):
        submit(tasks, job("gate", {"name": "a"}), job("gate", {"name": "b"}))
        assert until(lambda: started("a")) != until(lambda: started("b"))


def test_a_worker_outlasts_a_bad_edit_to_its_handlers(tasks):
    source = Path(HANDLERS).read_text()
    Path("mine.py").write_text(source)
    with worker(handlers="mine.py") as process:
        Path("mine.py").write_text("def broken(:")
        child_of(process).kill()
        until(lambda: "SyntaxError" in process.log.read_text())
        Path("mine.py").write_text(source)
        [task_id] = submit(tasks, job("step", {"i": 1}))
        until(lambda: tasks.get(task_id).completed)
