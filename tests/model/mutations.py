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
    effect("work with a verification method needs no verdict", "if task.extra.verify then", "if false then"),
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
    state_property("releases_dependents", "dependents don't wait for a verdict", "", "'verifying', "),
]
_HOLDS, _TIME, _DEPENDENCIES = "model/holds.lua", "model/holds/time.lua", "model/holds/dependencies.lua"
HOLDS = [
    Mutation(_HOLDS, "an edit does not ask the holds again", "hold.option == option", "false"),
    Mutation(_HOLDS, "a hold with an option is never asked", " or task.extra[hold.option]", ""),
    Mutation(_HOLDS, "a hold's time is dropped", "return state, due end", "return state, 1 end"),
    Mutation(_HOLDS, "no hold hears of a completion", "= hold.on_release_change", "= nil"),
    Mutation(_TIME, "a task can't be made ready ahead of its time", "task.state == 'pending' and ", ""),
    Mutation(_TIME, "a time that has passed still holds", " and task.extra.not_before > call.now", ""),
    Mutation(_DEPENDENCIES, "a task forgets what else it waits for", "task.waits + change", "math.max(change, 0)"),
    Mutation(_DEPENDENCIES, "children ignore their container's dependencies", "was_blocked and -1 or 1", "0"),
    Mutation(_DEPENDENCIES, "a late result counts for blocked work", "task.token = ''", ""),
    Mutation(_DEPENDENCIES, "a new dependency leaves a task ready", "gate.reconsider(task)", ""),
    Mutation(
        _DEPENDENCIES, "reopening does not block dependents", "is_released and -1 or 1", "is_released and -1 or 0"
    ),
]
_WORKER_CALLS, _CLAIM_CHECK = "ops/worker_calls.lua", "gate.require_claim(task, args.token)"
OTHERS = [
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
MUTATIONS = [*FROM_STATES, *SENDERS, *EFFECTS, *TARGETS, *STATE_PROPERTIES, *HOLDS, *OTHERS]
