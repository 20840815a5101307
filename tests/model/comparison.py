"""Makes each call on the engine and on the model, and compares them after every step."""

import time
from itertools import count

from hypothesis import note
from hypothesis.stateful import RuleBasedStateMachine
from pydantic_core import from_json

from support.store import problems
from taskloom import ConflictError, InvalidInputError, NotFoundError, Orchestrator
from taskloom_core.admin.transfer import export_file, importing
from taskloom_core.store.engine import Engine

from .graph import STARTED
from .leases import Model
from .rules import RefusedError
from .stills import Still


class Comparison(RuleBasedStateMachine):
    def __init__(self, tasks, tally):
        super().__init__()
        tasks.engine.redis.flushall()
        self.tasks, self.tally, self.model = tasks, tally, Model(int(time.time()))
        self.steps, self.numbers, self.checked, self.agreed = 0, count(1), {}, False
        self.requests, self.must_not_change = [], False

    def both(self, name, args, real, shown=lambda reply: None, repeatable=True):
        """Make a call on both sides. `real` takes a request id, and `shown` makes its reply like the model's."""
        note(f"{name}{args}")
        request, refusal = f"request-{next(self.numbers)}", None
        try:
            expected = self.model.apply(getattr(self.model, name), *args)
        except RefusedError as error:
            refusal = error
        reply, objection = reply_or_objection(lambda: real(request))
        assert objection or not refusal, f"The engine accepted what the model refuses: {refusal}"
        assert refusal or not objection, f"The engine refused what the model accepts: {objection}"
        self.tally[f"{name} {'refused' if refusal else 'accepted'}"] += 1
        self.must_not_change = bool(refusal)
        if not refusal:
            assert shown(reply) == expected, f"The reply has {shown(reply)}, not {expected}"
            if reply and repeatable:
                self.requests.append((real, request, shown, expected))
        return reply

    def compare(self):
        still = Still(self.tasks)
        content, must_not_change, self.must_not_change = still.content(), self.must_not_change, False
        self.match(still)
        self.match_texts(still)
        if content != self.checked:  # the checker has passed these very keys otherwise
            keys = [key for key in content | self.checked if content.get(key) != self.checked.get(key)]
            assert not (must_not_change and self.checked), f"A read, refusal or repeat changed {keys}"
            assert not (found := problems(still.library())), found
            self.checked = content

    def match(self, still):
        graph = self.model.graph
        found = {key: (task.state, task.attempts, task.parent) for key, task in still.records().items()}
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
                assert graph.state(task) in ("completed", "failed", "cancelled"), f"{task.id} outlives its container"

    def match_texts(self, still):
        results, progress = still.texts("result"), still.texts("progress")
        for task in self.model.tasks.values():
            found = from_json(results.get(task.id, "null")), progress.get(task.id), still.notes(task.id)
            expected = task.result, task.progress, task.notes
            assert found == expected, f"The result, progress and notes of {task.id} are {found}, not {expected}"

    def teardown(self):
        if not self.agreed:
            note("\n".join(f"{self.model.graph.state(task)}: {task}" for task in self.model.tasks.values()))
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
        changed = {above.id for task in left for above in self.model.graph.lineage(task)}
        for task in left:
            self.model.apply(self.model.interrupt, task)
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
            yield task | {"executionStatus": None, "counters": None} if task["id"] in changed else task


def _only(one, other):
    return {name: value for name, value in one.items() if name == "id" or other.get(name) != value}
