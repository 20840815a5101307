"""Checks the store's invariants from its raw keys, independently of the engine that wrote them.

The truth is each task's record and its list of dependencies. All else is derived, and so can be mended.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from taskloom_core.admin.raw_keys import STANDINGS, TEXTS, Record, Snapshot
from taskloom_core.reading.listing import cursor_after
from taskloom_core.store.wire.encode_tasks import PRIORITY_NAMES
from taskloom_core.store.wire.stored_names import lane_score

Command = tuple[Any, ...]

_RUNNING_TICKETS = ("taken", "started", "stock")
_IDS_A_PAGE = 128
_KEYS = {
    "meta", "tasks", "dependencies", "dependents", "children", "groups", "fingerprints", "timers", "events", "load",
    "queues", "handlers", "figures", "sessions", "leases", "due", "origins", "spaces", "memories", "memory_content",
    "memory_summary", "memory_order", "memory_log", "memory_vectors", "memory_origin", "checkouts", "directories",
    "index", *TEXTS,
}  # fmt: skip
_KEY_STARTS = (
    "lane:", "history:", "notes:", "memory_tag:", "request:", "stage:", "starts:", "subscriptions:", "client:",
    "stopping:", "private:",
)  # fmt: skip


class Problem(NamedTuple):
    """`commands` mend what is derived. The engine must then look at `task` again. With neither, it can't be mended."""

    text: str
    commands: tuple[Command, ...] = ()
    task: str | None = None


def _lane(task: Record) -> str:
    if task.state == "ready":
        return f"ready:{'worker' if task.handler else 'agent'}:{task.priority}"
    if task.state == "pending" and task.extra.get("held_by"):
        return "pending:held"
    if task.state == "pending" and task.extra.get("outside"):
        return "pending:outside"
    return f"{task.state}:container" if task.is_container and task.state in ("running", "failed") else task.state


def _children_done(task: Record) -> bool:
    counts, extra = task.children, task.extra
    finished = counts["completed"] + counts["cancelled"] == sum(counts.values())
    return finished and bool(counts["completed"] or extra.get("closed")) and not extra.get("reopened")


def _standing(task: Record) -> str:
    if not task.is_container:
        if task.state in ("ready", "scheduled"):
            return "running" if task.attempts else "ready"
        return "running" if task.state == "verifying" else task.state
    counts, extra = task.children, task.extra
    all_cancelled = 0 < counts["cancelled"] == sum(counts.values()) and not extra.keys() & {"closed", "reopened"}
    if extra.get("cancelled") or all_cancelled:
        return "cancelled"
    if _children_done(task):
        judged = {"verified": "completed", "failed": "failed"}.get(extra.get("verdict", ""), "running")
        return judged if extra.get("verify") else "completed"
    started = task.attempts or any(counts[name] for name in ("running", "paused", "failed", "completed"))
    if counts["ready"] or counts["running"]:
        return "running" if started else "ready"
    return "failed" if counts["failed"] else "paused" if started else "pending"


def _container_state(task: Record) -> str:
    standing = _standing(task)
    if standing == "running" and _children_done(task):
        return "verifying"
    return {"ready": "pending", "paused": "pending" if task.waits else "running"}.get(standing, standing)


class Audit:
    def __init__(self, store: Snapshot) -> None:
        self._store, self._tasks = store, dict(store.tasks)
        self._children: dict[str, list[str]] = defaultdict(list)
        for task in sorted(self._tasks.values(), key=lambda task: (task.order, int(task.id))):
            self._children[task.parent].append(task.id)
        self._parents_first = self._children.pop("", [])
        for number in self._parents_first:
            self._parents_first += self._children.get(number, ())

    def problems(self) -> list[Problem]:
        """Every invariant that does not hold: of counts, blockers, indexes, tickets and leaked keys."""
        return [*self._edges(), *self._records(), *self._indexes(), *self._sessions(), *self._tickets(), *self._leaks()]

    def _key(self, name: str) -> str:
        return self._store.prefix + name

    def _rewrite_list(self, name: str, number: str, ids: list[str]) -> tuple[Command, ...]:
        stale = [field for field in self._store.list_fields[name] if field.partition(":")[0] == number]
        *full, last = [ids[start : start + _IDS_A_PAGE] for start in range(0, len(ids), _IDS_A_PAGE)] or [[]]
        pages = {f"{number}:{page}": " " + " ".join(part) for page, part in enumerate(full, 1)}
        pages |= {number: " ".join([str(len(full)), *last])} if ids else {}
        return (
            *(("HDEL", self._key(name), field) for field in stale),
            *(("HSET", self._key(name), *page) for page in pages.items()),
        )

    def _edges(self) -> Iterator[Problem]:
        store, dependents = self._store, defaultdict(list)
        for number, needs in store.dependencies.items():
            kept = [need for need in needs if need in self._tasks and number in self._tasks]
            for need in kept:
                dependents[need].append(number)
            if kept != needs:
                yield Problem(
                    f"t{number} or one of its dependencies does not exist",
                    self._rewrite_list("dependencies", number, kept),
                )
        for name, expected, found in (
            ("dependents", dependents, store.dependents),
            ("children", self._children, store.children),
        ):
            for number in expected.keys() | found.keys():
                if sorted(expected.get(number, ())) != sorted(found.get(number, ())):
                    yield Problem(
                        f"the {name} of t{number} are wrongly listed",
                        self._rewrite_list(name, number, expected.get(number, [])),
                    )
        for number in self._tasks.keys() - set(self._parents_first):
            yield Problem(f"t{number} is under a task that does not exist")

    def _correct(self, task: Record, text: str, **fields: Any) -> Problem:
        task = self._tasks[task.id] = self._tasks[task.id]._replace(**fields)
        return Problem(f"t{task.id} {text}", (("HSET", self._key("tasks"), task.id, task.stored()),), task.id)

    def _records(self) -> Iterator[Problem]:
        tasks = self._tasks
        for number in self._parents_first:
            task, parent = tasks[number], tasks.get(tasks[number].parent)
            needs = [tasks[need] for need in self._store.dependencies.get(number, ()) if need in tasks]
            waits = sum(need.state != "completed" for need in needs) + bool(parent and parent.waits)
            if task.waits != waits:
                yield self._correct(task, f"counts {task.waits} blockers and has {waits}", waits=waits)
            if task.root != (root := parent.root if parent else number):
                yield self._correct(task, "is indexed under the wrong main task", root=root)
            if not task.extra.get("outside") and any(need.root != root for need in needs):
                yield self._correct(
                    task, "depends on another group and is not marked so", extra=task.extra | {"outside": True}
                )
            if parent and not parent.is_container:
                yield Problem(f"t{number} is under a task that is not a container")
            is_held = waits > 0 or "held_by" in task.extra
            if not task.is_container and task.state != "cancelled" and (task.state == "pending") != is_held:
                movable = task.state in ("pending", "ready", "scheduled")
                yield Problem(f"t{number} is {task.state} with {waits} blockers", task=number if movable else None)
        for number in reversed(self._parents_first):
            if tasks[number].is_container:
                found = Counter(_standing(tasks[child]) for child in self._children.get(number, ()))
                if (counts := [found[standing] for standing in STANDINGS]) != tasks[number].counts:
                    yield self._correct(tasks[number], "miscounts its children", counts=counts)
                if tasks[number].state != (state := _container_state(tasks[number])):
                    yield Problem(f"t{number} is {tasks[number].state}, and its children make it {state}", task=number)

    def _compare(
        self,
        name: str,
        expected: Mapping[str, Any],
        found: Mapping[str, Any],
        remove: str,
        put: Callable[[str, Any], Command],
    ) -> Iterator[Problem]:
        """`put` gives the command that stores a member, less its key."""
        if wrong := sorted(
            member for member in expected.keys() | found.keys() if expected.get(member) != found.get(member)
        ):
            changes = (put(member, expected[member]) if member in expected else (remove, member) for member in wrong)
            commands = tuple((command, self._key(name), *arguments) for command, *arguments in changes)
            yield Problem(f"{name} is wrong about {', '.join(wrong[:5])}{' and more' * (len(wrong) > 5)}", commands)

    def _indexes(self) -> Iterator[Problem]:
        store = self._store
        scored: dict[str, dict[str, int]] = defaultdict(dict)
        for task in self._tasks.values():
            member = cursor_after(f"t{task.root}", f"t{task.id}")
            scored["index"][member] = lane_score(_lane(task), int(task.root))
            tags = [f"tag:{tag}" for tag in from_json(store.tags.get(task.id, "[]"))]
            for lane in tags + ["groups"] * ("group" in task.extra):
                scored[f"lane:{lane}"][member] = 0
            if task.due:
                scored["timers"][task.id] = task.due
            if "due_at" in task.extra and task.state not in ("completed", "cancelled"):
                scored["due"][task.id] = task.extra["due_at"]
            leased = task.state == "running" and task.token and not task.handler
            if bool(task.due) != bool(leased or task.state == "scheduled"):
                yield Problem(f"t{task.id} is {task.state} and {'has a' if task.due else 'has no'} timer")
        for name in scored.keys() | store.scored.keys():
            yield from self._compare(
                name, scored[name], store.scored.get(name, {}), "ZREM", lambda member, score: ("ZADD", score, member)
            )
        groups = {task.extra["group"]: task.id for task in self._tasks.values() if "group" in task.extra}
        yield from self._compare("groups", groups, store.groups, "HDEL", lambda name, number: ("HSET", name, number))
        if store.last_id < (highest := max(map(int, self._tasks), default=0)):
            yield Problem("an id could be given out twice", (("HSET", self._key("meta"), "last_id", highest),))

    def _sessions(self) -> Iterator[Problem]:
        """A session's list may name tasks that it no longer holds, but must name all that it does."""
        store, held = self._store, defaultdict(set)
        for task in self._tasks.values():
            if task.ticket in _RUNNING_TICKETS:
                held[task.token.partition(".")[0]].add(task.id)
        for session, numbers in held.items():
            stored = store.sessions.get(session, "0 0 0|")
            if unlisted := sorted(numbers - set(stored.partition("|")[2].split())):
                mend = ("HSET", self._key("sessions"), session, " ".join([stored, *unlisted]))
                yield Problem(f"session {session} holds t{unlisted[0]} and does not list it", (mend,))
            if session not in store.leases:
                mend = ("ZADD", self._key("leases"), "0", session)
                yield Problem(f"session {session} holds tasks and has no lease", (mend,))

    def _tickets(self) -> Iterator[Problem]:
        store, live = self._store, set()
        loads: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        for task in self._tasks.values():
            route = f"{task.handler}@{task.extra['aside']}" if "aside" in task.extra else task.handler
            job, queue = f"{store.workspace}-t{task.id}-{task.serial}", f"{route}.{PRIORITY_NAMES[task.priority]}"
            if (task.ticket == "queued") != bool(task.handler and not task.is_container and task.state == "ready"):
                yield Problem(f"t{task.id} is {task.state} and its ticket is {task.ticket or 'absent'}", task=task.id)
            if task.ticket not in ("", "taken"):
                live.add(job)
            if task.ticket in ("queued", *_RUNNING_TICKETS):
                loads[route][task.priority - 1 if task.ticket == "queued" else 3] += 1
            listed = {"queued": f"queue:{queue}", "started": f"wip:{queue}"}.get(task.ticket)
            if listed and (job not in store.jobs or job not in store.listed_jobs[listed]):
                yield Problem(f"t{task.id}'s ticket is missing from {store.rq_prefix}:{listed}", task=task.id)
        yield from self._compare(
            "load", loads, store.load, "HDEL", lambda handler, load: ("HSET", handler, to_json(load))
        )
        if (aside := {route for route in loads if "@" in route}) != store.aside:
            mend = ("HSET", self._key("meta"), "aside", " ".join(aside))
            yield Problem("the tickets that wait for other checkouts are wrongly listed", (mend,))
        registered = {job for name, jobs in store.listed_jobs.items() if not name.startswith("queue:") for job in jobs}
        for job in store.jobs - live - registered:
            yield Problem(f"ticket {job} belongs to nothing", (("DEL", f"{store.rq_prefix}:job:{job}"),))

    def _leaks(self) -> Iterator[Problem]:
        store = self._store
        for name, owners in store.owners.items():
            for number in owners - self._tasks.keys():
                command = (
                    ("DEL", self._key(f"{name}:{number}"))
                    if name in ("history", "notes")
                    else ("HDEL", self._key(name), number)
                )
                yield Problem(f"{name} is kept for t{number}, which is gone", (command,))
        for number in self._tasks.keys() - store.owners["title"]:
            yield Problem(f"t{number} has no title", (("HSET", self._key("title"), number, "(title lost)"),))
        for key in store.keys - _KEYS:
            if not key.startswith(_KEY_STARTS):  # if it is not ours, it is not ours to delete
                yield Problem(
                    f"the key {self._key(key)} belongs to nothing", (("UNLINK", self._key(key)),) * (key == "scratch")
                )
