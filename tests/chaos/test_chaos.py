"""The chaos run. For a long one, with its figures:

    FAULTS=500 [PLAN=plan.json] [SEED=2] pytest tests/chaos/test_chaos.py -n 0 -s

PLAN is a flat JSON plan whose tasks call the handler `step(i)` and name their dependencies by position.
"""

import json
import os
import random
import time
from collections import Counter
from pathlib import Path

import pytest

from chaos.fleet import Fleet
from chaos.handlers import entries
from chaos.judge import judge, stored
from chaos.mischief import Mischief, judge_mischief
from chaos.storm import INTERVAL, ROUND, Storm
from chaos.users import Gateways, Library, User, titled
from support.proxy import Proxy
from support.servers import RedisServer
from support.store import problems, random_graph
from taskloom import Orchestrator

FAULTS, SEED = int(os.environ.get("FAULTS", ROUND)), int(os.environ.get("SEED", 1))
PLAN = os.environ.get("PLAN") and Path(os.environ["PLAN"]).resolve()
WORKERS, SLOTS, GATEWAYS = 4, 4, 2
STALL_SECONDS = 60
FAULTS_A_MISCHIEF = 3


def rows(tasks, **filters):
    cursor = None
    while True:
        page = tasks.list(limit=200, cursor=cursor, **filters)
        yield from page.tasks
        if not (cursor := page.next_cursor):
            return


class Operator:
    """Restarts what was killed, and retries what was lost too often. Anything else is a problem."""

    def __init__(self, tasks, fleet, mischief):
        self._tasks, self._fleet, self._mischief = tasks, fleet, mischief
        self.retries, self.problems = 0, []

    def tend(self):
        self.problems += [f"{one.log} ended by itself" for one in self._fleet.revive()]
        for row in [row for row in rows(self._tasks, state="failed") if row.id not in self._mischief.kinds]:
            task = self._tasks.get(row.id, container_result=False)
            if task.state != "failed" or task.subtask_count is not None:
                continue
            endings = Counter(attempt.outcome for attempt in task.history)
            assert endings["lost"] >= 3, task
            assert not endings["failed"], task
            try:
                self._tasks.retry(task.id)
                self.retries += 1
            except Exception:
                if self._tasks.get(task.id).state == "failed":  # else its late result has just come
                    raise

    def see_it_through(self, storm):
        best, since = 0, time.monotonic()
        while time.monotonic() - since < STALL_SECONDS:
            storm.resume_due()
            self.tend()
            counts = self._tasks.overview(limit=1).counts
            ended = sum(row.id in self._mischief.kinds for row in rows(self._tasks, state="failed"))
            if (done := counts.get("completed", 0) + ended) == sum(counts.values()) and storm.is_over:
                return
            if done > best:
                best, since = done, time.monotonic()
            time.sleep(0.2)


@pytest.mark.timeout(300 + 3 * FAULTS)
def test_faults_lose_nothing_start_nothing_early_and_record_one_outcome_each(tmp_path):
    plan, main = titled(json.loads(PLAN.read_text()) if PLAN else random_graph(5 * FAULTS, reach=200)[1], "main")
    # So that the plan lasts about as long as the faults do.
    step_seconds = min(2, FAULTS * INTERVAL * WORKERS * SLOTS / 2 / len(plan["subtasks"]))
    with (
        RedisServer(tmp_path / "redis", "--appendfsync", "always") as server,
        Proxy(server.port) as proxy,
        Fleet(tmp_path, proxy.url, STEP_SECONDS=str(step_seconds)) as fleet,
        Orchestrator.connect(server.url) as tasks,
        Orchestrator.connect(proxy.url) as proxied,
    ):
        for _ in range(WORKERS):
            fleet.worker("--concurrency", str(SLOTS))
        for _ in range(GATEWAYS):
            fleet.gateway()
        fleet.await_start()
        began, storm, mischief = time.monotonic(), Storm(fleet, server, proxy, SEED), Mischief(tasks, SEED)
        operator = Operator(tasks, fleet, mischief)
        proxy.drop_after("add")
        main = main._replace(ids=proxied.submit(plan).task_ids)
        users = [User(Library(proxied), SEED), User(Gateways(fleet, random.Random(SEED)), SEED)]
        for user in users:
            user.start()
        try:
            while storm.counts.total() <= FAULTS:
                storm.strike()
                if len(mischief.kinds) * FAULTS_A_MISCHIEF < storm.counts.total():
                    mischief.add()
                storm.rest()
                storm.resume_due()
                operator.tend()
            proxy.calm()
            stormed = time.monotonic() - began
            for user in users:
                user.submits = False
            operator.see_it_through(storm)
        finally:
            for user in users:
                user.leaving.set()
                user.join()
        fleet.await_start()
        left = fleet.shut_down()
        found = [tasks.get(row.id, container_result=False) for row in rows(tasks)]
        record, audit = entries(), problems(tasks)

    bad, found = ([task for task in found if (task.id in mischief.kinds) == is_bad] for is_bad in (True, False))
    bad_record, record = (
        [one for one in record if (one["task"] in mischief.kinds) == is_bad] for is_bad in (True, False)
    )
    starts = Counter(entry["task"] for entry in record if entry["event"] == "start")
    figures = {
        "faults": storm.counts.total(),
        "by kind": dict(sorted(storm.counts.items())),
        "badly behaved tasks": mischief.counts,
        "tasks": len(found),
        "reruns": starts.total() - len(starts),
        "attempts": Counter(attempt.outcome for task in found for attempt in task.history or ()),
        "retries after three losses": operator.retries,
        "users": sum((user.counts for user in users), Counter()),
        "seconds of faults": round(stormed),
        "seconds": round(time.monotonic() - began),
    }
    print(json.dumps(figures, indent=2))
    submissions = [main, *(submission for user in users for submission in user.submissions)]
    assert judge(submissions, [*map(stored, found)], record) == []
    assert list(judge_mischief(bad, bad_record)) == []
    assert figures["attempts"].keys() <= {"completed", "lost"}, "a healthy task paid for a neighbour's trouble"
    assert figures["by kind"].get("drop after add"), "the proxy no longer recognises our calls"
    assert audit == []
    assert left == []
    assert operator.problems + [problem for user in users for problem in user.problems] == []
    assert [log for log in tmp_path.glob("*.log") if "Traceback" in log.read_text()] == []
    assert all(user.counts for user in users)
