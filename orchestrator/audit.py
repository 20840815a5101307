"""Checks the store's invariants from its raw keys, independently of the engine that wrote them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json
from rq.defaults import RQ_KEY_PREFIX

from orchestrator.snapshot import TEXTS, Record, Snapshot
from orchestrator.views import PRIORITIES

_STARTED = ("running", "verifying", "completed", "failed")
_OTHER_KEYS = {
    "meta", "tasks", "dependencies", "dependents", "children", "groups", "fingerprints", "timers", "events", "load",
    "queues", "handlers", "figures", "sessions", "leases", "due", "origins", "spaces", "memories", "memory_content",
    "memory_summary", "memory_order", "memory_log", "memory_vectors", "memory_origin", *TEXTS,
}  # fmt: skip
_EXPIRING = ("request:", "stage:", "starts:", "subscriptions:")


def _differences(what: str, expected: dict[Any, Any], found: dict[Any, Any]) -> Iterator[str]:
    for key in expected.keys() | found.keys():
        want, got = expected.get(key), found.get(key)
        if isinstance(want or got, set):
            want, got = want or set(), got or set()
            if want != got:
                yield f"{what} {key} lacks {sorted(want - got)[:5]} and should not hold {sorted(got - want)[:5]}"
        elif (want or None) != (got or None):
            yield f"{what} {key} is {got}, not {want}"


def _member(task: Record) -> str:
    return "".join(chr(96 + len(number)) + number for number in (task.root, task.id))


def _lane(task: Record) -> str:
    if task.state == "ready":
        return f"ready:{'worker' if task.handler else 'agent'}:{task.priority}"
    if task.state == "pending" and task.more.get("outside"):
        return "pending:outside"
    return f"{task.state}:container" if task.is_container and task.state in ("running", "failed") else task.state


def _children_done(task: Record) -> bool:
    counts, more = task.more["counts"], task.more
    finished = counts["completed"] + counts["cancelled"] == sum(counts.values())
    return finished and bool(counts["completed"] or more.get("closed")) and not more.get("reopened")


def _standing(task: Record) -> str:
    if not task.is_container:
        if task.state in ("ready", "scheduled"):
            return "running" if task.attempts else "ready"
        return "running" if task.state == "verifying" else task.state
    counts, more = task.more["counts"], task.more
    if more.get("cancelled") or (
        0 < counts["cancelled"] == sum(counts.values()) and not more.keys() & {"closed", "reopened"}
    ):
        return "cancelled"
    if _children_done(task):
        return (
            {"verified": "completed", "failed": "failed"}.get(more.get("verdict", ""), "running")
            if more.get("verify")
            else "completed"
        )
    started = task.attempts or any(counts[name] for name in ("running", "paused", "failed", "completed"))
    if counts["ready"] or counts["running"]:
        return "running" if started else "ready"
    return "failed" if counts["failed"] else "paused" if started else "pending"


def _container_state(task: Record) -> str:
    standing = _standing(task)
    if standing == "running" and _children_done(task):
        return "verifying"
    return {"ready": "pending", "paused": "pending" if task.waits else "running"}.get(standing, standing)


def _graph(store: Snapshot) -> Iterator[str]:
    tasks = store.tasks
    dependents, children = defaultdict(list), defaultdict(list)
    for task in tasks.values():
        needs = store.dependencies.get(task.id, [])
        parent = tasks.get(task.parent)
        if (task.parent and not (parent and parent.is_container)) or not all(need in tasks for need in needs):
            yield f"t{task.id} has a parent or a dependency that does not exist"
            continue
        for need in needs:
            dependents[need].append(task.id)
        children[task.parent].append(task.id)
        waits = sum(tasks[need].state != "completed" for need in needs) + bool(parent and parent.waits)
        if task.waits != waits:
            yield f"t{task.id} counts {task.waits} blockers and has {waits}"
        if task.root != (parent.root if parent else task.id):
            yield f"t{task.id} is indexed under the wrong main task"
        if not task.more.get("outside") and any(tasks[need].root != task.root for need in needs):
            yield f"t{task.id} depends on another group and is not marked so"
        if not task.is_container and task.state != "cancelled" and (task.state == "pending") != (waits > 0):
            yield f"t{task.id} is {task.state} with {waits} blockers"
    children.pop("", None)
    for what, expected, found in (
        ("dependents of", dependents, store.dependents),
        ("children of", children, store.children),
    ):
        yield from _differences(
            what, *({key: sorted(ids) for key, ids in lists.items()} for lists in (expected, found))
        )
    for task in tasks.values():
        if task.is_container:
            counted = Counter(_standing(tasks[child]) for child in children.get(task.id, ()))
            yield from _differences(f"t{task.id}'s count of", counted, task.more["counts"])
            if task.state != _container_state(task):
                yield f"t{task.id} is {task.state}, and its children make it {_container_state(task)}"


def _indexes(store: Snapshot) -> Iterator[str]:
    lanes, held = defaultdict(set), defaultdict(set)
    for task in store.tasks.values():
        for lane in (_lane(task), *(f"tag:{tag}" for tag in from_json(store.tags.get(task.id, "[]")))):
            lanes[lane].add(_member(task))
        if "group" in task.more:
            lanes["groups"].add(_member(task))
        if task.ticket in ("started", "stock"):
            held[task.token.partition(".")[0]].add(task.id)
        leased = task.state == "running" and task.token and not task.handler
        if bool(task.due) != bool(leased or task.state == "scheduled"):
            yield f"t{task.id} is {task.state} and {'has a' if task.due else 'has no'} timer"
    yield from _differences("lane", lanes, store.lanes)
    yield from _differences("tasks held by", held, store.held)
    yield from (f"session {session} holds tasks and has no lease" for session in held.keys() - store.leases)
    yield from _differences("timer of", {task.id: task.due for task in store.tasks.values()}, store.timers)
    unfinished = (task for task in store.tasks.values() if task.state not in ("completed", "cancelled"))
    yield from _differences("due date of", {task.id: task.more.get("due_at") for task in unfinished}, store.due)
    groups = {task.more["group"]: task.id for task in store.tasks.values() if "group" in task.more}
    yield from _differences("group", groups, store.groups)


def _tickets(store: Snapshot) -> Iterator[str]:
    loads: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
    live = set()
    for task in store.tasks.values():
        job, queue = f"{store.workspace}-t{task.id}-{task.serial}", f"{task.handler}.{PRIORITIES[task.priority]}"
        works = task.handler and not task.is_container
        if (task.ticket == "queued") != bool(works and task.state == "ready"):
            yield f"t{task.id} is {task.state} and its ticket is {task.ticket or 'absent'}"
        if task.ticket:
            live.add(job)
        if task.ticket in ("queued", "started", "stock"):
            loads[task.handler][task.priority - 1 if task.ticket == "queued" else 3] += 1
        listed = {"queued": f"queue:{queue}", "started": f"wip:{queue}"}.get(task.ticket)
        if listed and (job not in store.jobs or job not in store.listed_jobs[listed]):
            yield f"t{task.id}'s ticket is missing from {RQ_KEY_PREFIX}:{listed}"
    yield from _differences("load of", loads, store.load)
    registered = {job for name, jobs in store.listed_jobs.items() if not name.startswith("queue:") for job in jobs}
    yield from (f"ticket {job} belongs to nothing" for job in store.jobs - live - registered)


def _leaks(store: Snapshot) -> Iterator[str]:
    for name, owners in store.owners.items():
        yield from (f"{name} is kept for t{number}, which is gone" for number in owners - store.tasks.keys())
    yield from (f"t{number} has no title" for number in store.tasks.keys() - store.owners["title"])
    for key in store.keys - _OTHER_KEYS:
        if not key.startswith(("lane:", "held:", "history:", "notes:", "memory_tag:", *_EXPIRING)):
            yield f"the key {key} belongs to nothing"


def problems(store: Snapshot) -> list[str]:
    """Every invariant that does not hold: of counts, blockers, indexes, tickets and leaked keys."""
    return [*_graph(store), *_indexes(store), *_tickets(store), *_leaks(store)]
