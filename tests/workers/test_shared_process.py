"""What one handler does to the process that it shares costs the others nothing."""

import threading
from pathlib import Path

import pytest

from support.programs import child_of, is_alive, worker
from support.store import finish, job
from support.waiting import until
from taskloom_workers.runtime.interrupts import Interruptible, Stopped

JOBS = """
import asyncio, functools, io, os, subprocess, sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from taskloom import handler

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
    return name

def fork(code):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return sys.exit(code) if code else 1 / code if code == 0 else None

@handler
def forks():
    return fork(7), fork(0)

@handler
async def async_forks():
    return fork(7)

@handler
def fork_returns():
    return fork(None)

@handler
def moves(to: str):
    os.chdir(to)

@handler
async def spoils():
    with sys.stdout:
        io.TextIOWrapper(sys.stdout.buffer)
    with open("out", "w") as sys.stderr, ThreadPoolExecutor(1, "mine") as executor:
        asyncio.get_running_loop().set_default_executor(executor)
        name = await asyncio.to_thread(lambda: __import__("threading").current_thread().name)
    await asyncio.get_running_loop().shutdown_default_executor()
    return name

@handler
async def healthy():
    print("out"), print("error", file=sys.stderr)
    return await asyncio.to_thread(os.getcwd)

POOL = ThreadPoolExecutor(2)
token = functools.cache(lambda: POOL.submit(wait_for, "token"))

@handler
def call():
    return token().result()

@handler
def detaches():
    if not os.path.exists("group"):
        subprocess.Popen(["sh", "-c", "echo $$ > session; exec sleep 100"], start_new_session=True)
        subprocess.run("timeout 100 sh -c 'sleep 1; echo $$ > group; exec sleep 100'; true", shell=True)
"""


@pytest.fixture
def jobs():
    Path("jobs.py").write_text(JOBS)
    return "jobs.py"


def test_a_fork_that_leaves_its_handler_ends_as_in_a_script(tasks, jobs):
    with worker(handlers=jobs):
        done = finish(tasks, job("forks"), job("async_forks"), job("fork_returns"))
    assert [task.result for task in done] == [[7, 1], 7, 0]


@pytest.mark.parametrize(("slots", "state"), [(1, "completed"), (2, "failed")])
def test_later_tasks_have_the_directory_streams_and_executor_that_the_first_had(tasks, jobs, tmp_path, slots, state):
    with worker("--concurrency", slots, handlers=jobs):
        stayed, moved, spoiled = finish(tasks, job("moves", {"to": "."}), job("moves", {"to": "/"}), job("spoils"))
        [later] = finish(tasks, job("healthy", maxAttempts=1))
    assert (stayed.state, moved.state, spoiled.result, later.result) == ("completed", state, "mine_0", str(tmp_path))
    assert slots == 1 or "process=True" in moved.execution_status.last_error


def test_a_timeout_leaves_work_on_a_shared_executor_to_the_others_that_await_it(tasks, jobs):
    with worker(handlers=jobs):
        configs = ({"handler": "call", "maxAttempts": 1} | more for more in ({"timeoutSeconds": 0.5}, {}))
        timed = tasks.add("timed", executionConfig=next(configs)).id
        until(lambda: tasks.get(timed).state == "running")
        patient = tasks.add("patient", executionConfig=next(configs)).id
        until(lambda: tasks.get(timed).execution_status.progress or tasks.get(timed).state == "failed")
        Path("token").touch()
        tasks.wait([timed, patient], 30)
    assert (tasks.get(timed).state, tasks.get(patient).result) == ("failed", "token")


def test_programs_in_groups_and_sessions_of_their_own_end_with_a_crashed_process(tasks, jobs):
    with worker(handlers=jobs) as process:
        tasks.add("detaches", executionConfig={"handler": "detaches"})
        pids = until(
            lambda: [int(Path(name).read_text()) for name in ("group", "session")], ignoring=(OSError, ValueError)
        )
        child_of(process).kill()
        until(lambda: not any(map(is_alive, pids)))


def test_a_thread_is_never_stopped_between_taking_a_lock_and_the_finally_that_frees_it():
    lock, stops = threading.Lock(), []

    def busy():
        while True:
            lock.acquire()
            try:
                len("work")
            finally:
                lock.release()

    def run(call):
        try:
            call.call(busy)
        except Stopped:
            stops.append(lock.locked())

    for _ in range(20):
        call = Interruptible()
        (thread := threading.Thread(target=run, args=[call], daemon=True)).start()
        until(lambda call=call, thread=thread: call.interrupt() or not thread.is_alive())
        assert stops.pop() is False
