"""Steps that send every kind of token to every call that takes one. No public call takes a token with an edit."""

from itertools import product

from hypothesis import note

from taskloom_core.claiming.worker_session import Assignment, Session

from .choices import HANDLERS
from .machine import MOVES, Machine, outcome, step

# The rare ones come first, and are taken when there is one.
STANDINGS = ("lapsed", "held", "revoked", "spent", "another task's")
CALLS = (*MOVES, "add_subtasks", "add_note", "show_progress", "report")
CASES = {*product(("worker", "agent"), STANDINGS, CALLS)}


class TokenMachine(Machine):
    def __init__(self, tasks, tally, salt, cases):
        super().__init__(tasks, tally, salt)
        self.cases = cases

    @step
    def present_tokens(self, choose):
        holder = choose.choice(["worker", "worker", "agent"])
        # Left to chance, few tokens would be live, and fewer lapsed.
        for prepare in (self._work if holder == "worker" else self._claim, self._tick):
            if choose.odds(0.6):
                prepare(choose)
                self.compare()
        for _ in range(4):
            if not (tokens := self._tokens_of(holder)):
                return
            standing = next((one for one in STANDINGS if one in tokens and choose.odds(0.5)), choose.choice([*tokens]))
            call = choose.choice(CALLS)
            self._present(choose, call, *choose.choice(tokens[standing][-4:]))
            self.cases[holder, standing, call] += 1
            self.compare()

    @step
    def leave_out_the_token(self, choose):
        for task_id in [task.id for task in self.model.tasks.values() if task.token][:3]:
            self._move(task_id, choose.choice([*MOVES]))
            self.compare()

    @step
    def change_before_a_late_result(self, choose):
        """An edit may block a task whose claim has lapsed, put it off, or pass it between agents and workers."""
        lapsed = [one for holder in ("worker", "agent") for one in self._tokens_of(holder).get("lapsed", ())]
        if not lapsed:
            return
        task_id, token = choose.choice(lapsed)
        blocking = {"dependencies": [choose.task("ready", "running")]}
        self._update(task_id, choose.choice([blocking, blocking, {"executionConfig": choose.config(later_odds=0.5)}]))
        self.compare()
        self._present(choose, choose.choice(["report", "completed", choose.choice(CALLS)]), task_id, token)

    def _tokens_of(self, holder):
        """By standing, each with the id of the task for which to present it."""
        issued = self.claims if holder == "agent" else [(one.task_id, one.token) for one in self.assignments]
        found = {}
        for task_id, token in issued:
            found.setdefault(self._standing(task_id, token), []).append((task_id, token))
        # A live token for a task that is itself claimed is the likeliest to be mistaken.
        others = [task.id for task in self.model.tasks.values() if task.token] or [*self.model.tasks]
        for (task_id, token), other in product(found.get("held", issued[-1:]), others):
            if other != task_id:
                found.setdefault("another task's", []).append((other, token))
        return found

    def _standing(self, task_id, token):
        task = self.model.tasks.get(task_id)
        if not task or token in task.revoked:
            return "revoked"
        if token != task.token:
            return "spent"
        return "held" if task.work == "running" else "lapsed"

    def _present(self, choose, call, task_id, token):
        text = f"text {next(self.numbers)}"
        assignment = Assignment(task_id, token, HANDLERS[0], 1, "", {}, None, None, False)
        session = choose.choice([*self.sessions, Session(self.tasks.engine, "late", HANDLERS, token.partition(".")[0])])
        if call == "add_subtasks":
            self._extend(task_id, [choose.todo()] if self._is_crowded() else choose.subtasks(), token)
        elif call == "add_note":
            self.both(call, (task_id, token, text), lambda _: session.add_note(assignment, text))
        elif call == "show_progress":
            note(f"show_progress{task_id, token, text}")
            self.must_not_change = not self.model.apply(self.model.show_progress, task_id, token, text)
            session.show_progress(assignment, text)
        elif call == "report":
            self._exchange(session, 0, [outcome(choose, assignment)], 0)
            self._outwait_short_delays(choose)
        else:
            odds = {
                "result": 0.5 if call in ("completed", "failed") else 0.1,
                "error": 0.5 if call == "failed" else 0.1,
                "note": 0.5,
            }
            self._move(task_id, call, token, **{name: f"{name} {text}" for name in odds if choose.odds(odds[name])})
