"""People and agents who go on using the system, through the library and the gateways, while it is under fault."""

import asyncio
import random
import threading
from collections import Counter
from contextlib import suppress

from chaos.handlers import begin, note
from chaos.judge import Submission
from support.clients import over_http
from support.store import job
from taskloom import StaleClaimError
from taskloom_core.model.errors import UnavailableError

_EXPECTED = ("Can't reach Redis", "is no longer held")
_LEASE_SECONDS = 4


class NoReplyError(Exception):
    """The write may or may not have been made."""


class Library:
    name = "library"

    def __init__(self, tasks):
        self._tasks = tasks

    def submit(self, plan):
        return self._tasks.submit(plan).task_ids

    def add(self, title):
        return [self._tasks.add(title).id]

    def claim(self):
        return [claim.dump() for claim in self._tasks.claim(leaseSeconds=_LEASE_SECONDS, limit=3)]

    def complete(self, task_id, token, result):
        self._tasks.complete(task_id, result, token=token)


class Gateways:
    name = "gateway"

    def __init__(self, fleet, chance):
        self._fleet, self._chance = fleet, chance

    def _call(self, tool, **arguments):
        urls = [url for one in list(self._fleet.members) if one.kind == "serve" and (url := one.url)]

        async def call():
            async with asyncio.timeout(3), over_http(self._chance.choice(urls)) as agent:
                return await agent.client.call_tool(tool, arguments)

        try:
            reply = asyncio.run(call())
        except Exception as error:
            raise NoReplyError from error
        if reply.is_error:
            assert any(text in reply.content[0].text for text in _EXPECTED), reply.content[0].text
            raise NoReplyError
        return reply.structured_content

    def submit(self, plan):
        return self._call("createTaskGroup", **plan)["taskIds"]

    def add(self, title):
        return [self._call("createTodo", title=title)["task"]["id"]]

    def claim(self):
        return self._call("claimTasks", leaseSeconds=_LEASE_SECONDS, limit=3)["tasks"]

    def complete(self, task_id, token, result):
        self._call("updateExecutionStatus", todoId=task_id, state="completed", claimToken=token, result=result)


def titled(plan, name):
    """The plan with titles that no other has, and the submission that it would be."""
    subtasks = [subtask | {"title": f"{name}/{i}"} for i, subtask in enumerate(plan["subtasks"])]
    parents = [subtask.get("dependencies", []) for subtask in subtasks]
    submission = Submission([*(subtask["title"] for subtask in subtasks), name], [*parents, []], None)
    return plan | {"mainTask": {"title": name}, "subtasks": subtasks}, submission


class User(threading.Thread):
    def __init__(self, way, seed):
        super().__init__(daemon=True)
        self._way, self._chance = way, random.Random(f"{seed} {way.name}")
        self.submissions, self.problems, self.counts = [], [], Counter()
        self.submits, self.leaving = True, threading.Event()

    def run(self):
        while not self.leaving.wait(0.4):
            for action in (self._submit, self._work):
                try:
                    with suppress(NoReplyError, UnavailableError, StaleClaimError):
                        action()
                except Exception as error:
                    self.problems.append(f"a call through the {self._way.name} failed: {error!r}")

    def _submit(self):
        if not self.submits or self._chance.random() < 0.6:
            return
        name, kind = f"{self._way.name}-{len(self.submissions)}", self._chance.choice(["task", "plan", "named plan"])
        if kind == "task":
            self.submissions.append(Submission([name], [[]], None))
            ids = self._way.add(name)
        else:
            steps = [job("step", {"i": 0}), {"dependencies": [0]}, job("step", {"i": 2}, [0, 1])]
            plan, submission = titled({"subtasks": steps}, name)
            self.submissions.append(submission)
            if kind == "named plan":  # a name makes it safe to send again, whatever became of the first
                plan["groupId"] = name
                with suppress(NoReplyError):
                    self.submissions.append(submission._replace(ids=self._way.submit(plan)))
            ids = self._way.submit(plan)
        self.submissions.append(self.submissions[-1]._replace(ids=ids))
        self.counts[f"submissions acknowledged by {self._way.name}"] += 1

    def _work(self):
        for claim in self._way.claim():
            run = begin(claim["id"], claim["executionStatus"]["attempts"])
            note("saw", task=claim["id"], run=run, results=claim.get("dependencyResults", {}))
            note("end", task=claim["id"], run=run)
            self._way.complete(claim["id"], claim["claimToken"], run)
            note("accepted", task=claim["id"], run=run)
            self.counts[f"completions acknowledged by {self._way.name}"] += 1
