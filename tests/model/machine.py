"""The steps of a history: what people, agents, workers and time can do."""

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from support.store import elapse, jump
from taskloom import NotFoundError
from taskloom_core.claiming.worker_session import Session
from taskloom_core.store.sweeper import sweep

from .choices import FEATURES, HANDLERS, TICK, Choices
from .comparison import LIMITS, Comparison, reply_or_objection
from .graph import STARTED
from .leases import MOMENT, MOST_LOSSES, PRIORITIES

CROWD = 14  # tasks. In a small graph, operations keep meeting each other's effects.
SEEDS = st.integers(0, 2**32)
ACTIONS = []
WORKERS_STEPS = ("work", "report", "retire", "wait", "present_tokens")
PROGRESS_STEPS = ("advance", "complete", "fail", "check", "signal", "retry", "skip", "verify")
MOVES = {
    "pending": ("running", "completed", "failed", "cancelled"),
    "ready": ("scheduled", "failed", "cancelled"),
    "running": ("ready",),
    "completed": ("ready", "running"),
    "failed": ("ready", "running", "verifying"),
    "cancelled": (),
    "skipped": ("failed", "cancelled", "pending"),
}


def step(action):
    """A rule whose arguments all come from one drawn seed, as drawing each would take longer than the call."""

    def run(self, seed):
        self.steps, self.agreed = self.steps + 1, False
        choose = Choices(f"{seed} {self.salt} {self.steps}", self.model, self.features)
        # Hypothesis leaves most rules out of each history. That goes deep, but seldom to where many rules meet.
        (action if choose.odds(0.3) else choose.choice(self.actions))(self, choose)
        self.compare()
        self.agreed = True
        self.tally["steps"] += 1

    ACTIONS.append(action)
    run.__name__ = action.__name__
    return rule(seed=SEEDS)(run)


class Machine(Comparison):
    def __init__(self, tasks, tally, salt):
        super().__init__(tasks, tally)
        self.salt = salt  # Hypothesis favours a few seeds, which would make every round start alike
        self.claims, self.assignments, self.sessions, self.exchanged = [], [], [], None

    @initialize(seed=SEEDS, budget=st.sampled_from([1500, 1, 5, 20]))
    def begin(self, seed, budget):
        self.salt = f"{self.salt} {seed}"
        self.tasks.engine.redis.hset(self.tasks.engine.prefix + "meta", "budget", budget)
        sweep(self.tasks.engine)
        choose = Choices(self.salt, self.model)
        if choose.odds(0.75):
            self.features = choose.features = [
                name for name in FEATURES if choose.odds(0.7 if name in FEATURES[:2] else 0.35)
            ]
        if "hooks" in self.features:
            self.tasks.engine.write(
                "configure", {"hooks": dict.fromkeys(("failed", "completed", "needs_person"), "alert")}
            )
            self.model.tracks_fates = True
        # Reaching a task's last attempt or last life takes a history that is mostly about workers.
        favoured = [action for action in ACTIONS if action.__name__ in WORKERS_STEPS]
        self.actions = ACTIONS + favoured * choose.choice([0, 0, 1, 5])
        if self.features:
            self.actions += [action for action in ACTIONS if action.__name__ in PROGRESS_STEPS] * choose.choice(
                [0, 2, 4]
            )
        for _ in range(2):
            self._submit(choose)
            self.compare()

    # Adding and removing

    def _submit(self, choose):
        plan = choose.plan()
        self.both(
            "submit",
            (plan,),
            lambda request: self.tasks.submit(plan, request_id=request),
            lambda group: [group.main_task_id, *group.task_ids],
        )

    def _extend(self, task_id, subtasks, token=None, before=()):
        self.both(
            "add_subtasks",
            (task_id, subtasks, token, before),
            lambda request: self.tasks.add_subtasks(task_id, subtasks, before=before, token=token, request_id=request),
            lambda added: added.task_ids,
        )

    def _delete(self, task_id, force):
        self.both(
            "delete",
            (task_id, force),
            lambda request: self.tasks.delete(task_id, force=force, request_id=request),
            lambda deletion: {*deletion.ids},
        )

    def _is_crowded(self):
        return len(self.model.tasks) > CROWD

    @step
    def submit(self, choose):
        if self._is_crowded():
            self._delete(choose.task(), True)
        else:
            self._submit(choose)

    @step
    def add(self, choose):
        if self._is_crowded() or choose.odds(0.6):
            return self._extend(
                choose.task("ready", "running"), [choose.todo()] if self._is_crowded() else choose.subtasks()
            )
        todo = choose.todo() | ({"groupId": choose.group()} if choose.odds(0.5) else {})
        return self.both(
            "add", (todo,), lambda request: self.tasks.add(todo, request_id=request), lambda task: [task.id]
        )

    @step
    def delete(self, choose):
        self._delete(choose.task("completed", "cancelled"), choose.odds(0.4))

    # Editing and moving

    def _update(self, task_id, changes):
        self.both("update", (task_id, changes), lambda request: self.tasks.update(task_id, changes, request_id=request))

    def _move(self, task_id, state, token=None, result=None, error=None, note=None):
        given = {"token": token, "result": result, "error": error, "note": note}
        change = self.both(
            "set_state",
            (task_id, state, *given.values()),
            lambda request: self.tasks.set_state(task_id, state, **given, request_id=request),
        )
        if change and error:
            assert change.task.execution_status.last_error == error, f"{task_id} does not show its error"

    @step
    def rewire(self, choose):
        self._update(choose.task("pending", "ready", "scheduled", "cancelled"), choose.rewiring())

    @step
    def edit(self, choose):
        self._update(choose.task(*choose.choice([(), ("completed", "verifying")])), choose.edit())

    @step
    def reschedule(self, choose):
        self._update(choose.task("ready", "scheduled"), {"executionConfig": choose.config(later_odds=0.5)})

    @step
    def move(self, choose):
        state = choose.choice([*MOVES])
        self._move(choose.task(*MOVES[state]), state)

    @step
    def move_from_any_state(self, choose):
        """Every pair of states is tried, however few tasks are in the first."""
        for state in sorted({*self.model.graph.states.values()}):
            if choose.odds(0.5):
                self._move(choose.task(state), choose.choice([*MOVES]))
                self.compare()

    @step
    def split_in_any_state(self, choose):
        leaves = {self.model.graph.state(task): task.id for task in self.model.tasks.values() if not task.container}
        for state in sorted(leaves):
            if choose.odds(0.3):
                self._extend(leaves[state], [{"title": "task"}])
                self.compare()

    @step
    def complete(self, choose):
        self._move(choose.task("ready"), "completed", result=choose.choice([None, None, "done"]))

    @step
    def advance(self, choose):
        """Finish a whole branch, so that containers complete and their dependents start."""
        graph = self.model.graph
        chosen = graph.tasks.get(choose.task("running", "pending"))
        for task_id in [task.id for task in graph.subtree(chosen) if not task.container] if chosen else ():
            if self.model.graph.states[task_id] == "ready":
                self._move(task_id, "completed")
                self.compare()

    @step
    def cancel(self, choose):
        self._move(choose.task("running", "verifying"), "cancelled")

    @step
    def verify(self, choose):
        verdict = {"verificationStatus": choose.choice(["verified", "verified", "failed"]), "verificationNotes": "Seen"}
        self._update(choose.task("verifying"), verdict if choose.odds(0.8) else {"clear": ["verificationMethod"]})

    @step
    def retry(self, choose):
        task_id = choose.task("failed", "cancelled", "scheduled", "skipped")
        self.both("update", (task_id, {}, "retried"), lambda _: self.tasks.retry(task_id), repeatable=False)

    @step
    def reset(self, choose):
        task_id, dependents = choose.task(*STARTED), choose.odds(0.5)
        self.both(
            "reset",
            (task_id, dependents),
            lambda request: self.tasks.reset(task_id, dependents=dependents, request_id=request),
            lambda affected: {*affected.ids},
        )

    @step
    def repeat(self, choose):
        if not self.requests:
            return
        real, request, shown, first = choose.choice(self.requests[-8:])
        note(f"repeat {request}")
        self.must_not_change = True
        try:
            assert shown(real(request)) == first
        except NotFoundError:  # the reply would show a task that has been deleted since
            assert len(self.model.tasks) < self.model.last_id
        self.tally["repeats"] += 1

    @step
    def read(self, choose):
        graph, self.must_not_change = self.model.graph, True
        if not (task := graph.tasks.get(choose.task())):
            return
        shown, main = self.tasks.get(task.id), graph.lineage(task)[-1]
        assert (shown.state, shown.execution_status.attempts) == (graph.state(task), task.attempts)
        assert ({*(shown.dependencies or ())}, bool(shown.blocked_by)) == (task.needs, graph.is_blocked(task))
        assert shown.verification_status == (task.method and (task.verdict or "pending"))
        assert (self.tasks.status([task.id]).outcome == "completed") == (graph.state(task) == "completed")
        if main.group:
            status = self.tasks.status(main.group, limit=1000)
            assert {row.id: row.state for row in status.tasks} == {
                below.id: graph.state(below) for below in graph.subtree(main)[1:]
            }
            assert len(status.tasks) == sum(status.counts.values())
            assert status.reason or status.outcome in ("running", "completed", "cancelled", "skipped")

    # Agents

    @step
    def claim(self, choose):
        self._claim(choose)

    def _claim(self, choose):
        wanted = choose.claim()
        made = self.both(
            "claim",
            (wanted,),
            lambda request: self.tasks.claim(wanted, request_id=request),
            lambda claims: [claim.id for claim in claims],
        )
        for claim in made or ():
            self.model.tasks[claim.id].token = claim.claim_token
            self.claims.append((claim.id, claim.claim_token))

    @step
    def use_claim(self, choose):
        """The claim may be held, lapsed, revoked or spent."""
        if not self.claims:
            return
        task_id, token = choose.choice(self.claims[-4:])
        if choose.odds(0.15):
            self._extend(task_id, choose.subtasks(), token)
        else:
            self._move(task_id, choose.choice(["completed", "completed", *MOVES]), token)

    # Workers and time

    def _exchange(self, session, turn, done, free):
        note(f"exchange{session.id, turn, done, free}")
        self.model.apply(self.model.report, done)
        exchange, objection = reply_or_objection(lambda: session.exchange(turn, done, free, verify=True))
        assert not objection, f"The engine refused a worker's exchange: {objection}"
        return exchange

    @step
    def work(self, choose):
        self._work(choose)

    def _work(self, choose):
        if not self.sessions or (len(self.sessions) < 2 and choose.odds(0.3)):
            name = f"s{next(self.numbers)}"
            self.sessions.append(Session(self.tasks.engine, name, HANDLERS[: choose.choice([1, 2, 2])], name))
            self.sessions[-1].enlist(dict.fromkeys(HANDLERS, "{}"), LIMITS if "limits" in self.features else {})
        session, model, free = choose.choice(self.sessions), self.model, choose.choice([0, 1, 2, 100, 100])
        done = [outcome(choose, one) for one in self.assignments[-5:] if _is_of(session, one) and choose.odds(0.4)]
        self.exchanged = session, next(self.numbers), done, free
        exchange = self._exchange(*self.exchanged)
        self.follow_limits()
        ready, taken = model.ready(session.handlers), [model.tasks[one.task_id] for one in exchange.assignments]
        assert all(task in ready for task in taken), "A worker got a task that is not ready for it"
        # Which of equals a worker gets is the engine's choice, as is which task on its last life steps aside.
        risky = [task for task in ready + model.held(session.id) if task.losses == MOST_LOSSES - 1]
        passed = [task for task in ready if task not in taken]
        assert not any(task.stopping for task in taken), "A task started while its last attempt may still run"
        stopped = {task.id for task in model.tasks.values() if task.stopping and task.work in ("cancelled", "skipped")}
        needs = {task.id: {need for one in model.graph.lineage(task) for need in one.needs} for task in ready}
        assert not any(needs[task.id] & stopped for task in taken), "A task started while one before it may still run"
        kept_back = [
            task
            for task in passed
            if task.stopping or (model.stopping and (needs[task.id] or "limits" in self.features))
        ]
        doubtful = [task for task in passed if task in kept_back or (task in risky and not task.alone)]
        aside = [task for task in doubtful if self.tasks.get(task.id).state == "scheduled"]
        endangered = [task for task in aside if task not in kept_back]
        assert len(risky) > len(endangered) or not endangered
        if not aside and "limits" not in self.features:
            assert len(taken) == min(free, len(ready))
            ranks = [PRIORITIES.index(task.priority) for task in taken + passed]
            assert sorted(ranks[: len(taken)]) == sorted(ranks)[: len(taken)]
        model.apply(model.assign, session.id, exchange.assignments, aside)
        assert exchange.held == {task.token for task in model.held(session.id)}
        assert [one.attempt for one in exchange.assignments] == [task.attempts for task in taken]
        self.assignments += sorted(exchange.assignments, key=lambda one: one.task_id)
        self.tally["assignments"] += len(taken)
        self._outwait_short_delays(choose)

    @step
    def report(self, choose):
        """From a session that may have ended, for an attempt that may have been lost or revoked."""
        if not self.assignments:
            return
        one = choose.choice(self.assignments[-4:])
        task = self.model.tasks.get(one.task_id)
        self.tally["late results"] += bool(task and task.token == one.token and task.work != "running")
        if choose.odds(0.3):
            self._extend(one.task_id, choose.subtasks(), one.token)
        elif choose.odds(0.2):
            self._move(one.task_id, choose.choice(["running", *MOVES]), one.token)
        elif choose.odds(0.2):
            session = self.exchanged[0]
            again = self._exchange(*self.exchanged).assignments
            assert {one.token for one in again} <= {task.token for task in self.model.held(session.id)}
        else:
            session = Session(self.tasks.engine, "late", HANDLERS, one.token.partition(".")[0])
            self._exchange(session, 0, [outcome(choose, one)], 0)
        self._outwait_short_delays(choose)

    @step
    def retire(self, choose):
        if not self.sessions:
            return
        session, problem = self.sessions.pop(0), choose.choice(["", "It crashed.", "It crashed."])
        was_shared = choose.odds(0.4)
        note(f"retire{session.id, problem, was_shared}")
        self.model.apply(self.model.retire, session.id, problem, was_shared)
        session.retire(problem, was_shared=was_shared)
        self._outwait_short_delays(choose)

    def _outwait_short_delays(self, choose):
        """The real clock could end one at any step."""
        if any(task.due == self.model.now + MOMENT for task in self.model.tasks.values()):
            self.compare()
            self._tick(choose)

    def _tick(self, choose):
        outage = choose.odds(0.2)
        silent = [session for session in self.sessions if not outage and choose.odds(0.6)]
        self.sessions = [session for session in self.sessions if session not in silent]
        note(f"tick{outage, [session.id for session in silent]}")
        self.model.apply(self.model.pass_time, TICK, outage, [session.id for session in silent])
        jump(self.tasks, TICK)
        if outage:
            sweep(self.tasks.engine)
        for session in self.sessions:
            assert session.renew(show_jobs=False).alive
        elapse(self.tasks, 0)

    @step
    def wait(self, choose):
        self._tick(choose)


def _is_of(session, assignment):
    return assignment.token.startswith(f"{session.id}.")


def outcome(choose, assignment):
    failed = assignment.failed(
        "no", None, choose.choice([False, True, TICK / 2, TICK / 2]), choose.choice([None, None, 1])
    )
    interrupted = assignment.task_id[1:], assignment.token, "interrupted", ""
    if choose.odds(0.07):
        return assignment.skipped("Not needed")
    return choose.choice([assignment.completed("1"), assignment.completed("2"), failed, failed, interrupted])
