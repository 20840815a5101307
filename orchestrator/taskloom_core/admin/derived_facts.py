"""What follows from a task's record, worked out apart from the engine. See the files that each function names."""

from collections import Counter
from collections.abc import Iterable

from taskloom_core.admin.raw_keys import Record

RELEASING = ("done", "needless", "excused")
DEAD_ENDS = ("failed", "stopped", "bypassed")
COUNTERS = ("dead", "failed_dependencies", "needless_dependencies")


def lane(task: Record) -> str:
    """lua/model/state_index.lua"""
    extra, held_by = task.extra, task.extra.get("held_by")
    if task.state == "ready":
        return f"ready:{'worker' if task.handler else 'assigned' if 'assignee' in extra else 'agent'}:{task.priority}"
    if task.state == "pending" and (held_by or extra.get("outside")):
        return f"pending:{held_by if held_by in ('signal', 'limit') else 'held' if held_by else 'outside'}"
    if task.state == "failed" and extra.get("fate") == "excused":
        return "failed:allowed"
    if task.is_container:
        return f"{task.state}:container" if task.state in ("running", "failed") and not held_by else task.state
    return "running:asking" if task.state == "running" and "questions" in extra and not task.handler else task.state


def side_lanes(task: Record) -> list[str]:
    if task.state == "ready" and "assignee" in task.extra:
        return [f"for:{task.priority}:{task.extra['assignee']}"]
    return [f"signal:{task.extra['signal']}"] if task.extra.get("held_by") == "signal" else []


def _children_done(task: Record) -> bool:
    counts, extra = task.children, task.extra
    if counts["completed"] + counts["cancelled"] + counts["skipped"] < sum(counts.values()) or extra.get("reopened"):
        return False
    all_skipped = counts["skipped"] and (not task.waits or "verdict" in extra)
    return bool(extra.get("closed") or (not counts["cancelled"] and (counts["completed"] or all_skipped)))


def _own_standing(task: Record) -> str:
    """lua/model/child_standings.lua"""
    counts, extra = task.children, task.extra
    if not task.is_container:
        if task.state in ("ready", "scheduled") or (task.state == "pending" and "held_by" in extra):
            return "running" if task.attempts else "ready"
        return "running" if task.state == "verifying" else task.state
    can_move, is_waiting = counts["ready"] + counts["running"], counts["pending"] + counts["paused"]
    if extra.get("skipped"):
        return "skipped"
    if extra.get("cancelled"):
        return "running" if can_move else "paused" if is_waiting else "cancelled"
    if _children_done(task):
        if "check" in extra and extra.get("checked") != "passed":
            return "failed" if "checked" in extra else "running"
        judged = {"verified": "completed", "failed": "failed"}.get(extra.get("verdict", ""), "running")
        return judged if extra.get("verify") else "completed"
    started = task.attempts or any(counts[name] for name in ("running", "paused", "failed", "completed"))
    if can_move:
        return "running" if started else "ready"
    if counts["cancelled"] and not (is_waiting or counts["failed"] or extra.get("reopened")):
        return "cancelled"
    return "failed" if counts["failed"] else "paused" if started else "pending"


def standing(task: Record) -> str:
    own = _own_standing(task)
    return "completed" if own == "failed" and task.extra.get("fate") == "excused" else own


def container_state(task: Record) -> str:
    own = _own_standing(task)
    if own == "running" and _children_done(task) and ("check" not in task.extra or "checked" in task.extra):
        return "verifying"
    return {"ready": "pending", "paused": "pending" if task.waits else "running"}.get(own, own)


def told_fate(task: Record) -> str:
    return str(task.extra.get("fate", "done" if task.state == "completed" else "open"))


def fate(task: Record, *, is_tracked: bool) -> str:
    """lua/model/fates.lua"""
    extra, counts, state = task.extra, task.children, task.state
    can_never_start = extra.get("dead") == task.waits
    if state == "completed" or (state == "skipped" and not task.waits):
        return "needless" if "by_rule" in extra else "done"
    if state == "skipped":
        return "bypassed" if can_never_start else "open"
    has_ended = state in ("failed", "cancelled") or (state == "pending" and can_never_start)
    if task.is_container:
        is_all_stuck = extra.get("stuck", 0) == sum(counts.values()) - counts["completed"] - counts["skipped"]
        has_ended = is_all_stuck and (has_ended or "stuck" in extra)
    if not (is_tracked and has_ended):
        return "open"
    return "stopped" if state != "failed" else "excused" if extra.get("allow_failure") else "failed"


def holds_back(dependency_fate: str, run_when: str | None) -> bool:
    return dependency_fate == "open" if run_when in ("finished", "failed") else dependency_fate not in RELEASING


def blockers(task: Record, parent: Record | None, needs: Iterable[Record]) -> tuple[int, dict[str, int]]:
    """Its `waits`, and those of its COUNTERS that are not 0."""
    rule, fates = task.extra.get("run_when"), Counter(map(told_fate, needs))
    waits = sum(count for one, count in fates.items() if holds_back(one, rule)) + bool(parent and parent.waits)
    counters = {
        "dead": sum(fates[one] for one in DEAD_ENDS) * (not rule)
        + bool(parent and parent.extra.get("dead") == parent.waits),
        "failed_dependencies": (fates["failed"] + fates["excused"]) * (rule == "failed"),
        "needless_dependencies": fates["needless"] * (not rule),
    }
    return waits, {name: count for name, count in counters.items() if count}
