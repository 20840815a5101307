"""Times recovery on default settings. Each trial has its own Redis, and they overlap, since they mostly wait.

    PYTHONPATH=tests python -m chaos.measure [crash] [outage] [sleep] [revoke]

Exits with 1 if a trial misses its target.
"""

import asyncio
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from chaos.fleet import Fleet, send
from chaos.handlers import entries
from support.clients import over_http
from support.programs import is_alive
from support.proxy import Proxy
from support.servers import RedisServer
from support.store import job, plan, problems
from support.waiting import until
from taskloom import Orchestrator

RERUN_TARGET, OUTAGE, SLEEP, TIMEOUT = 15, 60, 35, 20
_starting = threading.Lock()  # one at a time, so that trials don't slow each other


class Rig:
    def __init__(self, server, proxy, fleet, tasks):
        self.server, self.proxy, self.fleet, self.tasks = server, proxy, fleet, tasks

    def events(self, event, task_id):
        return [one for one in entries(self.fleet.directory) if (one["event"], one["task"]) == (event, task_id)]

    def hold(self, handler="hold", file="go", **config):
        """A task, once its handler is running."""
        [task_id] = self.tasks.submit(
            plan(job(handler, {} if handler == "deaf" else {"until": file}, **config))
        ).task_ids
        until(lambda: self.events("start", task_id))
        return task_id

    def release(self, file="go"):
        (self.fleet.directory / file).touch()

    def carries_on(self, held):
        """Checks that nothing was rerun or stopped and that no process ended, and times a new plan through MCP."""
        began, [gateway] = time.time(), [one for one in self.fleet.members if one.kind == "serve"]

        async def use():
            async with over_http(gateway.url) as agent:
                group = await agent.createTaskGroup(**plan(job("hold", {"until": "."})))
                assert (await agent.waitForTasks(groupId=group["groupId"]))["outcome"] == "completed"

        asyncio.run(use())
        took = time.time() - began
        yield f"a new plan through the gateway was done in {took:.1f} s"
        self.release()
        self.tasks.wait(held, 30)
        for task_id in held:
            endings = [(one.outcome, one.error) for one in self.tasks.get(task_id).history or ()]
            assert endings == [("completed", None)], f"{task_id}: {endings}"
            assert len(self.events("start", task_id)) == len(self.events("end", task_id)) == 1
        assert self.fleet.revive() == []
        yield f"none of {len(held)} handlers was rerun or interrupted"


@contextmanager
def rig(*, gateway=False, proxied=False):
    with (
        tempfile.TemporaryDirectory() as directory,
        RedisServer(Path(directory, "redis"), "--appendfsync", "always") as server,
        Proxy(server.port) as proxy,
        Fleet(Path(directory), proxy.url if proxied else server.url) as fleet,
        Orchestrator.connect(server.url) as tasks,
    ):
        with _starting:
            fleet.worker()
            if gateway:
                fleet.gateway()
            fleet.await_start()
        yield Rig(server, proxy, fleet, tasks)
        assert problems(tasks) == []


def crash(other):
    """`other` is whether a second worker is already running, or is started at the moment of the kill."""
    with rig() as it:
        [victim], task_id, times = it.fleet.members, it.hold(), []
        for _ in range(2):  # a third loss would fail the task
            with _starting:
                if other == "running":
                    heir = it.fleet.worker()
                    it.fleet.await_start()
                time.sleep(random.uniform(1, 2))
                killed = time.time()
                victim.kill()
                victim = heir if other == "running" else it.fleet.worker()
                it.fleet.await_start()
            times.append(until(lambda: it.events("start", task_id)[len(times) + 1 :])[0]["at"] - killed)
        yield "started again after " + " and ".join(f"{seconds:.1f} s" for seconds in times)
        assert max(times) < RERUN_TARGET


def outage(how):
    with rig(gateway=True) as it:
        held = [it.hold(), it.hold("hold_async"), it.hold(file="meanwhile")]
        it.server.kill() if how == "killed" else it.server.process.send_signal(signal.SIGSTOP)
        it.release("meanwhile")
        time.sleep(OUTAGE)
        it.server.start() if how == "killed" else it.server.process.send_signal(signal.SIGCONT)
        for line in it.carries_on(held):
            yield line
            time.sleep(12)  # past the term of grace


def sleep(order):
    with rig(gateway=True) as it:
        [worker, gateway] = it.fleet.members
        held = [
            it.hold(handler, timeoutSeconds=limit) for handler in ("hold", "hold_async") for limit in (3600, TIMEOUT)
        ]
        named = {"redis": psutil.Process(it.server.process.pid), "gateway": gateway.process}
        named |= {"supervisor": worker.process, "child": worker.child()}
        everything = [*it.fleet.processes(), named["redis"]]
        for process in everything:
            send(process, signal.SIGSTOP)
        time.sleep(SLEEP)
        for name in order.split():
            send(named[name], signal.SIGCONT)
            time.sleep(1.5)
        for process in everything:
            send(process, signal.SIGCONT)
        for line in it.carries_on(held):
            yield line
            time.sleep(6)  # with the time taken to wake, past the term of grace


def revoke(bell):
    with rig(proxied=bell == "lost") as it:
        it.proxy.loses_messages = True
        for handler, rounds in (("hold_async", 10), ("hold", 10), ("deaf", 3)):
            times = []
            for _ in range(rounds):
                task_id = it.hold(handler)
                time.sleep(random.uniform(0, 1))
                cancelled = time.time()
                it.tasks.cancel(task_id)
                if handler == "deaf":
                    until(lambda task_id=task_id: not is_alive(it.events("start", task_id)[0]["pid"]))
                    times.append(time.time() - cancelled)
                else:
                    times.append(until(partial(it.events, "stopped", task_id))[0]["at"] - cancelled)
            yield f"{handler} stopped after {min(times):.3f} to {max(times):.3f} s"


TRIALS = [
    (outage, "killed"),
    (outage, "frozen"),
    (sleep, "redis gateway supervisor child"),
    (sleep, "child supervisor gateway redis"),
    (sleep, "supervisor gateway redis child"),
    (sleep, "gateway redis child supervisor"),
    (crash, "running"),
    (crash, "started at once"),
    (revoke, "heard"),
    (revoke, "lost"),
]


def _try(trial, variant):
    lines, passed = [], True
    try:
        for line in trial(variant):
            lines.append(line)
    except AssertionError as error:
        lines, passed = [*lines, f"MISSED {error}"], False
    print(f"{trial.__name__} ({variant}): {'; '.join(lines)}", flush=True)
    return passed


if __name__ == "__main__":
    chosen = [one for one in TRIALS if one[0].__name__ in sys.argv[1:] or not sys.argv[1:]]
    with ThreadPoolExecutor(len(chosen)) as pool:
        sys.exit(not all(list(pool.map(lambda one: _try(*one), chosen))))
