"""The ways in which mutants.py breaks the Lua."""

from typing import NamedTuple


class Mutation(NamedTuple):
    file: str
    fault: str
    rule: str
    broken: str
    after: str = ""  # where in the file to start, if it has the rule more than once

    def apply(self, folder):
        path = folder / self.file
        source, landmark = path.read_text(), self.after or self.rule
        assert source.count(landmark) == 1, f"{self.file} should have this exactly once: {landmark}"
        start = source.index(landmark)
        between, rule, rest = source[start:].partition(self.rule)
        assert rule, f"{self.file} should have this: {self.rule}"
        assert "},\n" not in between, f"{self.file} should have this in the entry of {self.after}: {self.rule}"
        path.write_text(source[:start] + between + self.broken + rest)


def entry(event, fault, rule, broken):
    return Mutation("model/events.lua", fault, rule, broken, f"\n  {event} = {{")


def effect(fault, rule, broken):
    return Mutation("model/events.lua", fault, rule, broken)


def state_property(name, fault, rule, broken):
    return Mutation("model/states.lua", fault, f"{name} = set({rule}", f"{name} = set({broken}")


FROM_STATES = [
    entry("start", "a scheduled task can start", "set('ready')", "set('ready', 'scheduled')"),
    entry("succeed", "a blocked task can complete", "set('running', 'ready')", "set('running', 'ready', 'pending')"),
    entry("fail", "a cancelled task can fail", "set('running', 'ready')", "set('running', 'ready', 'cancelled')"),
    entry("succeed", "a late result is refused after the last loss", "AFTER_A_LAPSE", "set('scheduled', 'ready')"),
    entry("resume", "a lapsed claim can't be taken up", "set('ready')", "set()"),
    entry("cancel", "work that awaits a verdict can't be cancelled", ", 'verifying'", ""),
    entry("retry", "a completed task can't be reopened", "states.has_ended", "states.is_stopped"),
]
SENDERS = [
    entry("start", "a worker's lapsed token starts a task", "'taker'", "'anyone'"),
    entry("succeed", "anyone completes a claimed task", "'claimant'", "'anyone'"),
    entry("fail", "anyone fails a claimed task", "'claimant'", "'anyone'"),
    entry("release", "anyone gives back a claimed task", "'claimant'", "'anyone'"),
]
EFFECTS = [
    effect(
        "work with a verification method needs no verdict",
        "if task.extra.verify or task.extra.check then",
        "if task.extra.check then",
    ),
    effect("a failure's result is dropped", "if failure.result then", "if false then"),
    effect("a task that must run once is retried", "    or extra.once\n", ""),
    effect("a task gets one attempt too many", "extra.failures >= (", "extra.failures > ("),
    effect("a lapse ends the token", "  task.token = token\n", ""),
    effect("a crash in a shared process counts as a loss", "if loss.was_shared then", "if false then"),
    effect("giving a task back spends an attempt", "  task.extra.numbered = true\n", ""),
    effect("a reset keeps the count of attempts", "attempts.clear(task, true)", "attempts.clear(task)"),
    entry("cancel", "cancelling leaves the claim", "attempts.revoke(task, 'cancelled')", ""),
]
TARGETS = [
    entry("come_due", "a task whose time has come is pending", "to = set('ready')", "to = set('pending')"),
    entry("waive", "work whose method has gone is done again", "to = set('completed')", "to = set('ready')"),
    entry("doubt", "work with a new method stays completed", "to = set('verifying')", "to = set('completed')"),
    entry("empty", "a container that is emptied is cancelled", "to = set('pending')", "to = set('cancelled')"),
]
STATE_PROPERTIES = [
    state_property("is_offered", "a scheduled task is not withdrawn", "'scheduled', ", ""),
    state_property("has_started", "a running task has not started", "'running', ", ""),
    state_property("has_result", "work that awaits a verdict takes subtasks", "'verifying', ", ""),
    state_property("has_ended", "a failed task has not ended", "'completed', 'failed', ", "'completed', "),
    state_property("is_stopped", "a cancelled task is not stopped", "'failed', 'cancelled'", "'failed'"),
    state_property("is_closed", "a cancelled task is not closed", "'completed', 'cancelled', ", "'completed', "),
]
_HOLDS, _TIME, _DEPENDENCIES = "model/holds.lua", "model/holds/time.lua", "model/holds/dependencies.lua"
HOLDS = [
    Mutation(_HOLDS, "an edit does not ask the holds again", "hold.option == option", "false"),
    Mutation(_HOLDS, "a hold with an option is never asked", " or task.extra[hold.option]", ""),
    Mutation(_HOLDS, "a hold's time is dropped", "return state, due end", "return state, due and 1 end"),
    Mutation(_HOLDS, "no hold hears of a completion", "= hold.on_fate", "= nil"),
    Mutation(_TIME, "a task can't be made ready ahead of its time", "task.state == 'pending' and ", ""),
    Mutation(_TIME, "a time that has passed still holds", " and task.extra.not_before > call.now", ""),
    Mutation(_DEPENDENCIES, "a task forgets what else it waits for", "waits + change\n    if waits", "0\n    if waits"),
    Mutation(_DEPENDENCIES, "children ignore their container's dependencies", "{ now_blocked - blocked,", "{ 0,"),
    Mutation(_DEPENDENCIES, "a late result counts for blocked work", "task.token = ''", ""),
    Mutation(_DEPENDENCIES, "a new dependency leaves a task ready", "gate.reconsider(task)", ""),
    Mutation(
        _DEPENDENCIES, "reopening does not block dependents", "waits + fewer_waits", "math.min(0, waits + fewer_waits)"
    ),
    Mutation(
        "model/holds/signal.lua",
        "an early signal is missed",
        "if group_signals.first(task.root, extra.signal)",
        "if false",
    ),
    Mutation("model/holds/signal.lua", "a wait has no deadline", "call.now + extra.signal_timeout", "1e13"),
    Mutation(
        "model/holds/question.lua", "a question holds nothing", "function() return 'pending' end", "function() end"
    ),
    Mutation("model/holds/check.lua", "a container is never checked", "if event == 'settle' and", "if false and"),
    Mutation(
        "model/holds/limit.lua",
        "a limit lets one more in",
        "counts[1] < size_of(shared)",
        "counts[1] <= size_of(shared)",
    ),
]
_FATES, _RUN_WHEN = "model/fates.lua", "model/run_when.lua"
FAILURES = [
    Mutation(_FATES, "an allowed failure holds dependents", "needless = true, excused = true", "needless = true"),
    Mutation(
        _FATES, "a skipped task loses its place", "if task.waits == 0 then return extra", "if true then return extra"
    ),
    Mutation(_FATES, "a task that can never start has not ended", "state == 'pending' and fates", "false and fates"),
    Mutation(_RUN_WHEN, "a rollback always runs", " and not extra.failed_dependencies", " and false"),
    Mutation(
        _RUN_WHEN,
        "a retry leaves a cleanup as it was",
        "run_when.is_taken_back(task) then run_when.take_back",
        "false then run_when.take_back",
    ),
    Mutation("model/child_standings.lua", "a cancelled child does not count", "counts.cancelled == 0 and (", "("),
    Mutation("model/cancel_and_retry.lua", "a cancel spares no cleanup", "== 'finished'", "== ''"),
    Mutation(
        "model/guards.lua", "an agent does a person's task", "extra.assignee == 'human' and not task.counts", "false"
    ),
    Mutation("model/hooks.lua", "a cancel sets off a hook", " and top.state ~= 'cancelled'", ""),
    effect("a check has a round too many", "extra.failed_checks < (", "extra.failed_checks <= ("),
]
_WORKER_CALLS, _CLAIM_CHECK = "ops/worker_calls.lua", "gate.require_claim(task, args.token)"
OTHERS = [
    Mutation(
        "model/stopping.lua", "work starts while that before it stops", "if followers[within.id] then", "if false then"
    ),
    Mutation("model/cycles.lua", "a cycle through a container is accepted", "reach('f' .. parent, node)", ""),
    Mutation("model/gate.lua", "any token suits a claimed task", "token ~= task.token", "task.token == ''"),
    Mutation(_WORKER_CALLS, "a stale token adds a note", _CLAIM_CHECK, ""),
    Mutation(_WORKER_CALLS, "a stale token shows progress", " and task.token == args.token", ""),
    Mutation(
        _WORKER_CALLS,
        "a note takes up a lapsed claim",
        _CLAIM_CHECK,
        _CLAIM_CHECK + " if task.state == 'ready' then gate.apply(task, 'resume', { token = args.token }) end",
    ),
]
MUTATIONS = [*FROM_STATES, *SENDERS, *EFFECTS, *TARGETS, *STATE_PROPERTIES, *HOLDS, *FAILURES, *OTHERS]
