"""Makes each call on the engine and on the model, and compares them after every step."""

import time
from collections import Counter
from itertools import count

from hypothesis import note
from hypothesis.stateful import RuleBasedStateMachine
from pydantic_core import from_json

from support.store import problems
from taskloom import ConflictError, InvalidInputError, NotFoundError, Orchestrator
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.projects.settings import Limit
from taskloom_core.store.engine import Engine

from .graph import FINISHED, STARTED
from .leases import Model
from .rules import RefusedError
from .stills import Still

LIMITS = {
    "each": Limit(handlers=["work", "rest"], by="customer", concurrency=1),
    "all": Limit(handlers=["work"], concurrency=1),
}


class Comparison(RuleBasedStateMachine):
    def __init__(self, tasks, tally):
        super().__init__()
        tasks.engine.redis.flushall()
        self.tasks, self.tally, self.model = tasks, tally, Model(int(time.time()))
        self.steps, self.numbers, self.checked, self.agreed = 0, count(1), {}, False
        self.requests, self.must_not_change, self.features = [], False, ()
        self.standings = {}

    def both(self, name, args, real, shown=lambda reply: None, repeatable=True):
        """Make a call on both sides. `real` takes a request id, and `shown` makes its reply like the model's."""
        note(f"{name}{args}")
        request, refusal = f"request-{next(self.numbers)}", None
        reply, objection = reply_or_objection(lambda: real(request))
        try:
            expected = self.model.apply(self._unless_cautious(getattr(self.model, name), objection), *args)
        except RefusedError as error:
            refusal = error
        assert objection or not refusal, f"The engine accepted what the model refuses: {refusal}"
        assert refusal or not objection, f"The engine refused what the model accepts: {objection}"
        self.tally[f"{name} {'refused' if refusal else 'accepted'}"] += 1
        self.must_not_change = bool(refusal)
        if not refusal:
            assert shown(reply) == expected, f"The reply has {shown(reply)}, not {expected}"
            if reply and repeatable:
                self.requests.append((real, request, shown, expected))
        return reply

    def _unless_cautious(self, operation, objection):
        """Past a failure or a skip, the engine refuses what may undo work, without finding out whether it would."""
        is_unusual = self.model.tracks_fates or "skipped" in self.model.graph.states.values()

        def run(*args):
            outcome = operation(*args)
            if is_unusual and "can't be reopened" in str(objection):
                self.model.follow_through()
                self.tally["refused out of caution"] += 1
                raise RefusedError("caution")
            return outcome

        return run

    def follow_limits(self, still=None):
        """Which task gets a permit is the engine's choice, as long as none is wasted or overdrawn."""
        if "limits" not in self.features:
            return
        records = (still or Still(self.tasks)).records()
        for task in self.model.tasks.values():
            task.parked = task.id in records and "parked" in records[task.id].extra
        self.model.apply(lambda: None)
        in_use = Counter(allowance for task in records.values() for allowance in task.extra.get("permits", ()))
        assert all(count <= LIMITS[allowance.partition(":")[0]].concurrency for allowance, count in in_use.items())
        for allowance in (task.extra["parked"]["allowance"] for task in records.values() if "parked" in task.extra):
            assert in_use[allowance] == LIMITS[allowance.partition(":")[0]].concurrency, "A permit is left unused"

    def match_own_tasks(self, still):
        """Checks and hooks, which the engine makes."""
        records, graph = still.records(), self.model.graph
        self.model.last_id = int(still.hget(self.tasks.engine.prefix + "meta", "last_id") or 0)
        checked = sorted(f"t{task.extra['checks']}" for task in records.values() if "checks" in task.extra)
        assert checked == sorted(self.model.being_checked()), f"The engine is checking {checked}"
        if "hooks" not in self.features:
            return
        new = {key for key, task in records.items() if "is_hook" in task.extra} - self.model.hooks
        events = [from_json(still.texts("params")[key])["event"] for key in new]
        standings = {task.id: (graph.state(task), graph.fate(task), task.assignee) for task in graph.tasks.values()}
        expected = []
        for task in graph.tasks.values():
            (state, fate, _), (old_state, old_fate, old_assignee) = (
                standings[task.id],
                self.standings.get(task.id, "???"),
            )
            if (
                not (task.parent or task.is_question)
                and fate != old_fate
                and state not in ("cancelled", "skipped")
                and fate not in ("open", "excused")
            ):
                expected.append(("completed" if state == "completed" else "failed", task.id))
            is_new = state != old_state or (state == "ready" and old_assignee != task.assignee)
            if is_new and (state == "verifying" or (state == "ready" and task.assignee == "human")):
                expected.append(("needs_person", task.id))
        found = sorted((event["hook"], event["taskId"]) for event in events)
        assert found == sorted(expected), f"The hooks were {found}, not {expected}"
        self.model.hooks, self.standings = self.model.hooks | new, standings
        self.tally["hooks"] += len(new)

    def compare(self):
        still = Still(self.tasks)
        self.follow_limits(still)
        content, must_not_change, self.must_not_change = still.content(), self.must_not_change, False
        self.match(still)
        self.match_texts(still)
        self.match_own_tasks(still)
        if content != self.checked:  # the checker has passed these very keys otherwise
            keys = [key for key in content | self.checked if content.get(key) != self.checked.get(key)]
            assert not (must_not_change and self.checked), f"A read, refusal or repeat changed {keys}"
            assert not (found := problems(still.library())), found
            self.checked = content

    def match(self, still):
        graph = self.model.graph
        found = {
            key: (task.state, task.attempts, task.parent)
            for key, task in still.records().items()
            if not task.extra.keys() & {"checks", "is_hook"}
        }
        expected = {
            key: (graph.state(task), task.attempts, (task.parent or "")[1:]) for key, task in graph.tasks.items()
        }
        wrong = {
            key: (found.get(key), expected.get(key)) for key in found | expected if found.get(key) != expected.get(key)
        }
        assert not wrong, f"The engine and the model differ: {wrong}"
        needs = still.dependencies()
        for task in graph.tasks.values():
            assert needs.get(task.id, set()) == task.needs, f"The engine has other dependencies for {task.id}"
            assert not (graph.state(task) in STARTED and graph.is_blocked(task)), f"{task.id} started early"
            if task.parent and graph.states[task.parent] == "cancelled":
                assert graph.state(task) in (*FINISHED, "failed"), f"{task.id} outlives its container"

    def match_texts(self, still):
        results, progress = still.texts("result"), still.texts("progress")
        for task in self.model.tasks.values():
            found = from_json(results.get(task.id, "null")), progress.get(task.id), still.notes(task.id)
            expected = task.result, task.progress, task.notes
            assert found == expected, f"The result, progress and notes of {task.id} are {found}, not {expected}"

    def teardown(self):
        note("\n".join(f"{self.model.graph.state(task)}: {task}" for task in self.model.tasks.values()))
        if not self.agreed:
            return
        engine = self.tasks.engine
        assert not (found := problems(self.tasks)), found
        exported, copy = [*export_file.export(engine)], Orchestrator(Engine(engine.server, "copy"), "ada")
        settings = engine.redis.hgetall(engine.prefix + "meta")
        engine.redis.hset(
            copy.engine.prefix + "meta", mapping={name: settings.get(name, 0) for name in (b"skew", b"budget")}
        )
        report = importing.run(copy.engine, export_file.read(exported))
        assert not (found := report.left_out + report.remarks + problems(copy)), found
        # Workers and agents stay behind, which changes how their tasks stand, and so those tasks' containers.
        left = [task for task in self.model.tasks.values() if task.work == "running" and (task.handler or task.token)]
        left, before = [task for task in left if not task.is_being_checked], self.model.graph
        parked = [task for task in self.model.tasks.values() if task.parked]
        changed = {above.id for task in left + parked for above in self.model.graph.lineage(task)}
        for task in parked:
            task.parked = False
        self.model.apply(lambda: [self.model.interrupt(task) for task in left])
        after = self.model.graph
        changed |= {
            key
            for key, task in after.tasks.items()
            if (before.states[key], before.fate(task)) != (after.states[key], after.fate(task))
        }
        self.match(still := Still(copy))
        numbered = {key for key, task in still.records().items() if task.extra.get("numbered")}
        assert all(task.numbered == (task.id in numbered) for task in left if not task.once), "An attempt was spent"
        for original, copied in zip(
            _tasks(exported, changed), _tasks(export_file.export(copy.engine), changed), strict=True
        ):
            assert copied == original, f"Imported {_only(copied, original)} for {_only(original, copied)}"
        self.tally["histories"] += 1


def reply_or_objection(call):
    try:
        return call(), None
    except (ConflictError, InvalidInputError, NotFoundError) as error:
        if ".lua:" in str(error):  # a wide operation that breaks is reported as a refusal
            raise
        return None, error


def _tasks(exported, changed):
    for line in exported:
        if task := from_json(line).get("task"):
            yield (
                task | dict.fromkeys(["executionStatus", "counters", "completedAt"]) if task["id"] in changed else task
            )


def _only(one, other):
    return {name: value for name, value in one.items() if name == "id" or other.get(name) != value}
