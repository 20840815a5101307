"""What one attempt does to its process, its event loop or shared work reaches no other attempt."""

import socket
from pathlib import Path

import pytest
import redis

from support.programs import HANDLERS, child_of, is_alive, started, worker
from support.store import finish, job, plan
from support.waiting import until
from taskloom_core.store.embedded.guarded_connection import SealedConnection

JOBS = """
import asyncio, multiprocessing, os, signal, subprocess, sys, threading, time
from asyncio import all_tasks
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from handlers import gate, gate_async, note
from taskloom import TaskContext, handler

@handler(process=True)
def untidy():
    found = [os.getpid(), os.getcwd(), os.environ.get("CUSTOMER"), os.umask(0o777), signal.alarm(600),
             str(signal.signal(signal.SIGALRM, print))]
    os.environ["CUSTOMER"] = "ada"
    os.chdir("/")
    return found

@handler(process=True)
async def leaves(what: str):
    if what == "thread":
        threading.Timer(600, print).start()
    elif what == "program":
        os.system("sleep 600 & echo start program $! >> record")
    elif what == "executor":
        asyncio.get_running_loop().run_in_executor(None, time.sleep, 600)
    else:
        asyncio.get_running_loop().call_later(600, print)
    return os.getpid()

@handler
async def unruly(how: str, context: TaskContext):
    async def throw(error):
        raise error
    if how == "exit":
        await asyncio.wait_for(throw(SystemExit(2)), 60)
    elif how == "interrupt":
        await asyncio.gather(throw(KeyboardInterrupt()))
    elif how == "stop":
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0.01)
    else:
        own = asyncio.create_task(asyncio.sleep(600))
        context.note("cancelling")
        return [task.cancel() for task in all_tasks()]

token = None

@handler
async def shares_token(name: str):
    global token
    note("start", name)
    token = token or asyncio.ensure_future(asyncio.to_thread(gate, "token"))
    return await asyncio.shield(token)

@handler
def fans_out():
    with ThreadPoolExecutor(2) as threads:
        for future in [threads.submit(gate, "fan") for _ in range(5)]:
            future.result()

if not os.path.exists("no-pools"):
    pool, executor = multiprocessing.Pool(1), ProcessPoolExecutor(1)

@handler
async def on_pool(kind: str, name: str):
    if kind == "executor":
        return await asyncio.get_running_loop().run_in_executor(executor, gate, name)
    result = pool.apply_async(gate, [name])
    while not result.ready():
        await asyncio.sleep(0.01)
"""

FAULTY_CALLS = """
import os, sys
from taskloom_core.store.connection import Server

def execute(self, command, original=Server.execute):
    if os.path.exists("faulty"):
        with open("record", "a") as record:
            record.write(f"start {command[4]} {os.getpid()}\\n")
        raise AttributeError("a fault in the client library")
    return original(self, command)

Server.execute = execute
"""


@pytest.fixture
def jobs():
    Path("handlers.py").write_text(Path(HANDLERS).read_text())
    Path("jobs.py").write_text(JOBS)
    Path("no-pools").touch()
    return "jobs.py"


def submit(tasks, *subtasks):
    return tasks.submit(plan(*subtasks)).task_ids


def outcomes(tasks, task_id):
    until(lambda: tasks.get(task_id).state in ("completed", "failed"))
    return [attempt.outcome for attempt in tasks.get(task_id).history]


def test_an_embedded_server_that_does_not_answer_a_new_connection_gives_a_timeout(tmp_path):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("silent")
        silent.listen()
        with pytest.raises(redis.TimeoutError):
            SealedConnection(tmp_path, path="silent", socket_timeout=0.01).connect()


def test_an_unexpected_error_in_a_call_to_redis_ends_no_process(tasks, monkeypatch):
    Path("sitecustomize.py").write_text(FAULTY_CALLS)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    with worker():
        [task_id] = submit(tasks, job("gate", {"name": "a"}))
        until(lambda: started("a"))
        Path("faulty").touch(), Path("a").touch()
        until(lambda: started("exchange") and started("renew"))
        Path("faulty").unlink()
        assert (outcomes(tasks, task_id), len(started("a"))) == (["completed"], 1)


def test_an_attempt_with_a_process_to_itself_starts_clean(tasks, jobs):
    with worker("--concurrency", "1", handlers=jobs):
        first, second = finish(tasks, job("untidy"), job("untidy"))
        assert first.result == second.result
        assert first.result[1:3] == [str(Path.cwd()), None]
        left = finish(tasks, *(job("leaves", {"what": what}) for what in ("thread", "program", "executor", "timer")))
        processes = {task.result for task in left}
        assert len(processes) == len(left)
        until(lambda: not any(map(is_alive, [*processes, *started("program")])))


def test_a_handler_cannot_end_the_event_loop_or_cancel_its_neighbours(tasks, jobs):
    with worker(handlers=jobs):
        [neighbour] = submit(tasks, job("gate_async", {"name": "a"}))
        until(lambda: started("a"))
        ways = ("exit", "interrupt", "stop", "cancel")
        exits, interrupts, stops, cancels = finish(tasks, *(job("unruly", {"how": how}, maxAttempts=1) for how in ways))
        Path("a").touch()
        assert outcomes(tasks, neighbour) == ["completed"]
    assert [task.execution_status.last_error for task in (exits, interrupts)] == ["SystemExit: 2", "KeyboardInterrupt"]
    assert (stops.completed, cancels.result) == (True, [True, True])


def test_a_stop_interrupts_only_the_executor_work_that_was_abandoned(tasks, jobs):
    with worker(handlers=jobs) as process:
        child = child_of(process)
        [fan] = finish(tasks, job("fans_out", timeoutSeconds=0.3, maxAttempts=1))
        assert (fan.state, is_alive(child.pid)) == ("failed", True)
        [first] = submit(tasks, job("shares_token", {"name": "first"}))
        until(lambda: started("token"))
        [second] = submit(tasks, job("shares_token", {"name": "second"}, maxAttempts=1))
        until(lambda: started("second"))
        tasks.cancel(first)
        until(lambda: "did not stop" in process.log.read_text() or tasks.get(second).state == "failed")
        Path("token").touch()
        assert (outcomes(tasks, second), tasks.get(second).result) == (["completed"], "token")


@pytest.mark.parametrize("kind", ["executor", "pool"])
def test_work_on_a_pool_of_processes_has_ended_before_its_task_is_given_up(tasks, jobs, kind):
    Path("no-pools").unlink()
    Path("warm").touch()
    with worker(handlers=jobs):
        assert finish(tasks, job("on_pool", {"kind": kind, "name": "warm"}))[0].completed
        [task] = finish(tasks, job("on_pool", {"kind": kind, "name": "a"}, timeoutSeconds=0.3, maxAttempts=1))
        assert (task.state, [is_alive(pid) for pid in started("a")]) == ("failed", [False])
