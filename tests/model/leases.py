"""The rules of claims, workers' reports and time."""

from pydantic_core import from_json

from .consequences import Consequences
from .rules import require

MOST_LOSSES = 3
PRIORITIES = ("high", "medium", "low")
MOMENT = 1  # stands for any delay that the engine chooses, all of which are shorter than a tick of the test


class Model(Consequences):
    last_outage = 0
    stopping = frozenset()  # revoked tokens, of deleted tasks too

    def ready(self, handlers):
        """In the order in which agents get them."""
        graph = self.graph
        found = [task for task in self.tasks.values() if graph.state(task) == "ready" and task.handler in handlers]
        return sorted(
            found,
            key=lambda task: (PRIORITIES.index(task.priority), int(graph.lineage(task)[-1].id[1:]), int(task.id[1:])),
        )

    def held(self, session):
        return [task for task in self.tasks.values() if task.work == "running" and task.session == session]

    def claim(self, request):
        found = [task for task in self.ready([None]) if not (task.tools and "tools" in request)]
        found = [task for task in found if task.assignee in (None, request["agent"]) and task.assignee != "human"]
        if "groupId" in request:
            main = self.main_of(request["groupId"])
            found = [task for task in found if self.graph.lineage(task)[-1] is main]
        if "todoId" in request:
            found = [task for task in found if task.id == request["todoId"]]
            require(found, "an agent can't take it")
        found = found[: request["limit"]]
        for task in found:
            self._begin(task, "not yet known")
            task.term, task.graced = request["leaseSeconds"], False
            task.expires = self.now + task.term
        return [task.id for task in found]

    def assign(self, session, assignments, postponed):
        for assignment in assignments:
            task = self.tasks[assignment.task_id]
            self._begin(task, assignment.token)
            task.session, task.term = session, 1800
        for task in postponed:
            task.due = self.now + MOMENT

    def report(self, reports):
        for number, token, outcome, *details in reports:
            self.stopping -= {token}
            for stopped in self.tasks.values():
                if stopped.stopping == token:
                    stopped.stopping = None
            task = self.tasks.get(f"t{number}")
            if not task or task.token != token:
                continue
            if task.id in self.graph.asking and outcome != "interrupted" and task.work == "running":
                self._give_back(task)
            elif outcome == "skipped":
                task.token = None
                self._skip(task)
            elif outcome == "completed":
                task.result = from_json(details[0])
                self._succeed(task)
            elif outcome == "failed":
                *_, retry, allowed = details
                self._fail(task, MOMENT if retry is True else retry / 1000, allowed)
            elif task.work == "running":
                self.interrupt(task)

    def add_note(self, task_id, token, text):
        """It neither renews a claim nor takes one up again."""
        task = self.get(task_id)
        require(token == task.token, "a stale token")
        task.notes += (text,)

    def show_progress(self, task_id, token, text):
        """Whether it is shown. An attempt that is over is not told so."""
        task = self.tasks.get(task_id)
        if is_shown := bool(task and token == task.token):
            task.progress = text
        return is_shown

    def _fail(self, task, delay, allowed=None):
        task.failures, task.numbered = task.failures + 1, False
        again = delay and not task.once and task.failures < (task.max_attempts or allowed or 3)
        task.work, task.token, task.due = None if again else "failed", None, self.now + delay

    def interrupt(self, task):
        if task.once:
            task.work, task.token = "failed", None
        else:
            self._give_back(task)

    def _lose(self, task, was_shared=False):
        """It keeps its token, for a late result. In a shared process, another task may be to blame."""
        task.losses += not was_shared
        task.alone, task.numbered = task.alone or was_shared, was_shared and not task.once
        task.work, task.due = "failed" if task.once or task.losses >= MOST_LOSSES else None, 0
        if task.work and self.tracks_fates:  # other work may start because it has failed
            task.token = None

    def retire(self, session, problem, was_shared=False):
        for task in self.held(session):
            if problem:
                self._lose(task, was_shared)
            else:
                self.interrupt(task)
        self.stopping = {token for token in self.stopping if not token.startswith(f"{session}.")}
        for task in self.tasks.values():
            if task.stopping and task.stopping.startswith(f"{session}."):
                task.stopping = None

    def pass_time(self, seconds, outage, silent):
        self.now += seconds
        if outage:
            self.last_outage = self.now
        for task in self.tasks.values():
            if task.deadline and task.deadline <= self.now:
                task.work = "failed"
            elif task.work == "running" and 0 < task.expires <= self.now and task.id not in self.graph.asking:
                if not task.graced and self.last_outage + task.term > self.now:
                    task.graced, task.expires = True, self.last_outage + task.term
                else:
                    self._lose(task)
        for session in silent:
            self.retire(session, "It fell silent.")
