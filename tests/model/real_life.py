"""Steps for failures in the graph, signals, questions, checks and agents' guards."""

from hypothesis import note

from taskloom import Orchestrator
from taskloom_core.claiming.worker_session import Session

from .machine import MOVES, step
from .tokens import TokenMachine


class RealLifeMachine(TokenMachine):
    @step
    def fail(self, choose):
        self._move(choose.task("ready"), "failed")

    @step
    def skip(self, choose):
        self._move(choose.task("failed", "cancelled", "pending"), "skipped")

    @step
    def add_before(self, choose):
        if not self._is_crowded():
            graph, waiting = self.model.graph, choose.task("failed", "pending", "ready")
            parent = graph.tasks[waiting].parent if waiting in graph.tasks and choose.odds(0.8) else None
            self._extend(parent or choose.task(), choose.subtasks(), before=[waiting])

    @step
    def edit_an_option(self, choose):
        if options := choose.options():
            name = choose.choice([*options])
            edit = {name: options[name]} if choose.odds(0.5) else {"clear": [name]}
            self._update(choose.task("failed", "pending", "ready"), edit)

    @step
    def reject_with_a_retry(self, choose):
        task_id = choose.task("verifying")
        self.both("send_back", (task_id,), lambda _: self.tasks.verify(task_id, "failed", retry=True), repeatable=False)

    @step
    def signal(self, choose):
        if "waitFor" in self.features:
            args = choose.group(), choose.choice("ab"), f"payload {next(self.numbers)}"
            self.both("signal", args, lambda request: self.tasks.signal(*args, request_id=request))

    @step
    def ask(self, choose):
        if "questions" in self.features and not self._is_crowded():
            task_id = choose.task("running", "ready")
            token = self.model.tasks[task_id].token if task_id in self.model.tasks and choose.odds(0.7) else None
            self.both(
                "ask",
                (task_id, token),
                lambda request: self.tasks.ask("Which?", task_id=task_id, token=token, request_id=request),
                lambda question: question.id,
            )

    @step
    def check(self, choose):
        if not (awaited := self.model.being_checked()):
            return
        judge = Session(self.tasks.engine, "judge", ["judge"])
        judge.enlist({"judge": "{}"}, {})
        [taken] = judge.exchange(1, [], 1).assignments
        task_id, has_passed = self.tasks.get(taken.task_id).checks, choose.odds(0.5)
        note(f"check{task_id, has_passed}")
        assert task_id in awaited
        self.model.apply(self.model.conclude_check, task_id, has_passed)
        judge.report([taken.completed("true") if has_passed else taken.failed("no", None, True)])
        judge.retire()
        self.tally["checks"] += 1

    @step
    def act_as_an_agent(self, choose):
        agent, task_id = Orchestrator(self.tasks.engine, "ada", via="mcp"), choose.task("ready", "pending")
        if choose.odds(0.3):
            self.both(
                "as_agent",
                ("delete", task_id, True),
                lambda _: agent.delete(task_id, force=True),
                lambda gone: {*gone.ids},
                repeatable=False,
            )
        else:
            state = choose.choice([*MOVES])
            self.both(
                "as_agent",
                ("set_state", task_id, state, None, None, None, None),
                lambda _: agent.set_state(task_id, state),
                repeatable=False,
            )
