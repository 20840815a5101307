"""What works in a script works in a handler."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from support.clients import over_stdio
from support.programs import HANDLERS, is_alive, started, stop, taskloom, worker
from support.store import finish, job, plan
from support.waiting import until

JOBS = """
from __future__ import annotations
import array, asyncio, atexit, contextvars, functools, logging, multiprocessing, os, signal, sys, threading, time
from pathlib import Path
from typing import TYPE_CHECKING
from app import shared
from . import shared as also_shared
from taskloom import handler

if TYPE_CHECKING:
    from decimal import Decimal
    from taskloom import TaskContext

logging.basicConfig(filename="own.log", level=logging.INFO)
atexit.register(Path("exited").touch)
AT_IMPORT = asyncio.run(asyncio.sleep(0, "no loop was running"))
customer = contextvars.ContextVar("customer", default="nobody")
loops = set()

def plain(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@handler
def hinted(amount: Decimal, count: int, context: TaskContext) -> Decimal:
    logging.info("its own line")
    return [amount, count, context.attempt, shared.NAME, AT_IMPORT]

@handler
def serve(name: str):
    earlier = customer.get()
    customer.set(name)
    return earlier

@handler
@plain
async def decorated():
    loops.add(asyncio.get_running_loop())
    return len(loops)

@handler
def numbers():
    return {"values": array.array("i", [1, 2])}

@handler
def pools():
    for _ in range(20):
        with multiprocessing.Pool(2) as pool:
            pass
    with multiprocessing.Pool(2) as pool:
        return pool.map(shared.double, [1, 2])

@handler(process=True)
def alarmed(name: str):
    signal.signal(signal.SIGALRM, lambda *_: Path(name).touch())
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    while not (Path("a").exists() and Path("b").exists()):
        time.sleep(0.01)
    return os.getpid()

@handler(process=True)
async def on_main_thread():
    return threading.current_thread() is threading.main_thread()

def old_style():
    loop = asyncio.get_event_loop()
    try:
        return loop.run_until_complete(asyncio.sleep(0, "ran"))
    finally:
        loop.close()

on_thread = handler(name="old_style")(lambda: old_style())
alone = handler(name="old_style_alone", process=True)(lambda: old_style())

@handler(process=True)
async def own_group():
    return await (await asyncio.create_subprocess_exec("true", process_group=0, umask=0o22)).wait()

@handler
def script(code: int | str | None):
    sys.exit(code)

class Account:
    def __init__(self, balance):
        self.balance = balance
    def pay(self, amount: int):
        return self.balance - amount
    async def look(self):
        return self.balance
    @staticmethod
    @handler
    def inner(): return "inner"
    @handler
    @staticmethod
    def outer(): return "outer"
    @handler
    @classmethod
    def kind(cls): return cls.__name__

handler(name="pay.small")(Account(10).pay)
pay_large = handler(name="pay.large")(Account(100).pay)
handler(Account(7).look)
"""


@pytest.fixture
def project():
    Path("project/app").mkdir(parents=True)
    Path("project/app/__init__.py").touch()
    Path("project/app/shared.py").write_text("NAME = 'shared'\ndef double(x): return 2 * x")
    Path("project/app/jobs.py").write_text(JOBS)
    Path("project/taskloom.toml").write_text('handlers = ["app.jobs"]')


@pytest.mark.parametrize("flags", [("--handlers", "project/app/jobs.py"), ("--config", "project/taskloom.toml")])
def test_a_module_of_handlers_loads_and_ends_as_it_would_under_python(tasks, project, flags):
    with worker(*flags, handlers=None) as process:
        [task] = finish(tasks, job("hinted", {"amount": "1.5", "count": 2}))
        assert stop(process) == 0
    assert task.result == ["1.5", 2, 1, "shared", "no loop was running"]
    assert (Path("own.log").read_text(), Path("exited").exists()) == ("INFO:root:its own line\n", True)


def test_handlers_have_fresh_variables_one_loop_and_working_pools(tasks, project):
    with worker("--concurrency", "1", handlers="project/app/jobs.py"):
        customers = [job("serve", {"name": name}) for name in ("ada", "grace")]
        done = finish(tasks, *customers, job("decorated"), job("decorated"), job("numbers"), job("pools"))
    assert [task.result for task in done] == ["nobody", "nobody", 1, 1, {"values": [1, 2]}, [2, 4]]


def test_a_handler_can_have_a_process_and_its_main_thread_to_itself(tasks, project):
    with worker("--concurrency", "2", handlers="project/app/jobs.py"):
        first, second = finish(tasks, job("alarmed", {"name": "a"}), job("alarmed", {"name": "b"}))
        again, is_main = finish(tasks, job("alarmed", {"name": "a"}), job("on_main_thread"))
    assert first.result != second.result
    assert (again.result in (first.result, second.result), is_main.result) == (True, True)


def test_a_handler_can_use_asyncio_and_exit_as_a_script_does(tasks, project):
    with worker("--concurrency", "1", handlers="project/app/jobs.py"):
        looped = finish(tasks, *map(job, ["old_style", "old_style_alone"] * 2), job("own_group"))
        exited = finish(tasks, *(job("script", {"code": code}) for code in (None, 0, 2, "no such file")))
    assert [task.result for task in looped] == ["ran"] * 4 + [0]
    assert [(task.state, task.result, len(task.history)) for task in exited] == [
        (state, None, 1) for state in ("completed", "completed", "failed", "failed")
    ]


def test_bound_static_and_class_methods_are_handlers(tasks, project):
    with worker(handlers="project/app/jobs.py"):
        payments = [job(name, {"amount": 1}) for name in ("pay.small", "pay.large")]
        done = finish(tasks, *payments, *map(job, ["look", "inner", "outer", "kind"]))
    assert [task.result for task in done] == [9, 99, 7, "inner", "outer", "Account"]


def test_a_handler_that_cannot_be_offered_is_named(tasks):
    Path("bad.py").write_text("import socket, taskloom\n@taskloom.handler\ndef send(to: socket.socket): ...")
    assert 'The handler "send"' in taskloom("worker", "--handlers", "bad.py", code=2).stderr
    Path("method.py").write_text("import taskloom\nclass Bank:\n    @taskloom.handler\n    def pay(self): ...")
    assert "handler(Bank().pay)" in taskloom("worker", "--handlers", "method.py", code=2).stderr


@pytest.mark.anyio
async def test_the_workers_of_a_gateway_finish_their_tasks_after_its_client_has_gone(tasks):
    Path("taskloom.toml").write_text(
        '[commands.slow]\nargv = ["sh", "-c", "echo start a $$ >> record; until [ -e a ]; do sleep 0.02; done"]'
    )
    async with over_stdio("--workers", "1") as agent:
        first, second = (await agent.createTaskGroup(**plan(job("slow"), job("slow", None, [0]))))["taskIds"]
        child, workers, gateway = psutil.Process(until(lambda: started("a"))[0]).parents()[:3]
        os.killpg(gateway.pid, signal.SIGKILL)
    until(lambda: not is_alive(gateway.pid))
    Path("a").touch()
    until(lambda: not is_alive(workers.pid) and not is_alive(child.pid))
    assert [attempt.outcome for attempt in tasks.get(first).history] == ["completed"]
    assert tasks.get(second).state == "ready"


@pytest.mark.anyio
async def test_a_gateway_that_a_task_started_runs_no_workers(tasks):
    async with over_stdio("--workers", "1", "--handlers", HANDLERS, env={"TASK_KEY": "inside"}) as agent:
        assert (await agent.listHandlers())["handlers"] == []


def test_an_import_of_a_released_package_name_gets_advice(tasks):
    Path("old.py").write_text("from workers import handler")
    assert "from taskloom import handler" in taskloom("worker", "--handlers", "old.py", code=2).stderr
