"""What holds between processes, on a real Redis."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from support.store import elapse, job, plan
from taskloom import Orchestrator, StaleClaimError
from taskloom_core.projects.settings import Settings
from taskloom_core.store.embedded import embedded_server

PRELUDE = """
import sys
from taskloom import Orchestrator
from taskloom_core.claiming.worker_session import Session
print(flush=True)
sys.stdin.read()
tasks = Orchestrator.connect()
"""

CLAIMER = """
while claims := tasks.claim(groupId="race", limit=3):
    for claim in claims:
        tasks.complete(claim.id, token=claim.claim_token)
        print(claim.id)
session, turn, taken = Session(tasks.engine, "racer", ["work"]), 1, []
session.enlist({"work": "{}"}, {})
while taken := session.exchange(turn, [each.completed("1") for each in taken], 3).assignments:
    print(*[each.task_id for each in taken])
    turn += 1
"""


def race(script):
    """Runs the script in eight processes, from the same instant. Returns the words that they all print."""
    with ExitStack() as stack:
        racers = []
        for _ in range(8):
            command = [sys.executable, "-c", PRELUDE + script]
            racer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            racers.append(stack.enter_context(racer))
            stack.callback(racer.kill)
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.close()
        words = [word for racer in racers for word in racer.stdout.read().split()]
        assert [racer.wait() for racer in racers] == [0] * 8
        return words


def test_racing_agents_and_workers_get_each_task_once_and_a_stale_token_is_refused(tasks):
    group = tasks.submit(plan(*[[]] * 1000, *[job("work")] * 1000, groupId="race"))
    (stale,) = tasks.claim()
    elapse(tasks, 1800)
    assert sorted(race(CLAIMER)) == sorted(group.task_ids)
    assert tasks.status("race").outcome == "completed"
    with pytest.raises(StaleClaimError):
        tasks.complete(stale.id, "late", token=stale.claim_token)


@pytest.fixture
def data_dir():
    directory = Settings.load().data_directory
    yield directory
    embedded_server.stop(directory)
    assert not embedded_server.is_running(directory)


def test_processes_that_start_at_once_share_one_embedded_server_whose_data_survives_a_restart(data_dir):
    words = race('print(tasks.engine.server.info()["run_id"], tasks.add("task").id)')
    (run_id,), ids = set(words[::2]), sorted(words[1::2])
    assert ids == [f"t{number}" for number in range(1, 9)]
    assert embedded_server.stop(data_dir)
    with Orchestrator.connect() as tasks:
        assert tasks.engine.server.info()["run_id"] != run_id
        assert [row.id for row in tasks.list().tasks] == ids


def test_the_embedded_server_is_private_and_keeps_an_acknowledged_write_through_a_crash(data_dir):
    with Orchestrator.connect() as tasks:
        info, task = tasks.engine.server.info(), tasks.add("task")
        assert (info["tcp_port"], (data_dir / "redis").stat().st_mode & 0o077) == (0, 0)
        os.kill(info["process_id"], signal.SIGKILL)
        assert tasks.get(task.id) == task
