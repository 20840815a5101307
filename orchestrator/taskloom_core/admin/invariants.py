"""Checks the store's invariants from its raw keys, independently of the engine that wrote them.

The truth is each task's record and its list of dependencies. All else is derived, and so can be mended.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from taskloom_core.admin import derived_facts
from taskloom_core.admin.raw_keys import STANDINGS, TEXTS, Record, Snapshot
from taskloom_core.model.field_types import CLOSED_STATES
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
    "index", "keys", "permits", "signals", "schedules", "schedule_plans", "schedule_times", "requeued",
    "stopping_attempts", *TEXTS,
}  # fmt: skip
_KEY_STARTS = (
    "lane:", "history:", "notes:", "memory_tag:", "request:", "stage:", "starts:", "subscriptions:", "client:",
    "stopping:", "private:", "runs:", "ended:",
)  # fmt: skip


class Problem(NamedTuple):
    """`commands` mend what is derived. The engine must then look at `task` again. With neither, it can't be mended."""

    text: str
    commands: tuple[Command, ...] = ()
    task: str | None = None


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
        return [
            *self._edges(),
            *self._records(),
            *self._indexes(),
            *self._holds(),
            *self._sessions(),
            *self._tickets(),
            *self._leaks(),
        ]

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
            waits, counters = derived_facts.blockers(task, parent, needs)
            if task.waits != waits:
                yield self._correct(task, f"counts {task.waits} blockers and has {waits}", waits=waits)
            yield from self._counters(number, derived_facts.COUNTERS, counters, "miscounts how its dependencies ended")
            task = tasks[number]
            if task.root != (root := parent.root if parent else number):
                yield self._correct(task, "is indexed under the wrong main task", root=root)
            if not task.extra.get("outside") and any(need.root != root for need in needs):
                yield self._correct(
                    task, "depends on another group and is not marked so", extra=task.extra | {"outside": True}
                )
            if parent and not parent.is_container:
                yield Problem(f"t{number} is under a task that is not a container")
            is_held = waits > 0 or task.extra.get("held_by", "check") != "check"
            if (
                not task.is_container
                and task.state not in ("cancelled", "skipped")
                and (task.state == "pending") != is_held
            ):
                movable = task.state in ("pending", "ready", "scheduled")
                yield Problem(f"t{number} is {task.state} with {waits} blockers", task=number if movable else None)
        for number in reversed(self._parents_first):
            if tasks[number].is_container:
                found = Counter(derived_facts.standing(tasks[child]) for child in self._children.get(number, ()))
                if (counts := [found[standing] for standing in STANDINGS]) != tasks[number].counts:
                    yield self._correct(tasks[number], "miscounts its children", counts=counts)
                if tasks[number].state != (state := derived_facts.container_state(tasks[number])):
                    yield Problem(f"t{number} is {tasks[number].state}, and its children make it {state}", task=number)
                fates = (derived_facts.told_fate(tasks[child]) for child in self._children.get(number, ()))
                stuck = sum(fate in ("failed", "stopped") for fate in fates)
                yield from self._counters(number, ["stuck"], {"stuck": stuck}, "miscounts its stuck children")
            fate = derived_facts.fate(tasks[number], is_tracked=self._store.tracks_fates)
            if fate != (told := derived_facts.told_fate(tasks[number])):
                yield Problem(f"t{number} counts as {told} for its dependents, and is {fate}", task=number)

    def _counters(self, number: str, names: Sequence[str], counts: dict[str, int], text: str) -> Iterator[Problem]:
        extra = self._tasks[number].extra
        if any(extra.get(name, 0) != counts.get(name, 0) for name in names):
            others = {name: value for name, value in extra.items() if name not in names}
            yield self._correct(self._tasks[number], text, extra=others | {name: n for name, n in counts.items() if n})

    def _holds(self) -> Iterator[Problem]:
        """Questions, checks, permits, signals and schedules."""
        store, tasks = self._store, self._tasks
        asked = Counter(task.extra["asked_by"] for task in tasks.values() if "asked_by" in task.extra)
        in_use = Counter(allowance for task in tasks.values() for allowance in task.extra.get("permits", ()))
        parked = {}
        for number, task in [*tasks.items()]:
            yield from self._counters(number, ["questions"], {"questions": asked[number]}, "miscounts its questions")
            for own, other in (("check_task", "checks"), ("checks", "check_task")):
                if own in task.extra and (
                    task.extra[own] not in tasks or tasks[task.extra[own]].extra.get(other) != number
                ):
                    yield Problem(f"t{number} has lost its check, or the task that it checks")
            if place := task.extra.get("parked"):
                parked[f"{place['allowance']} {place['priority']} {place['place']}"] = number
                if not in_use[place["allowance"]]:
                    yield Problem(f"t{number} waits for a limit that nothing uses", task=number)
        found = {field: text for field, text in store.permits.items() if " " in field}
        yield from self._compare("permits", parked, found, "HDEL", lambda field, number: ("HSET", field, number))
        for allowance in (store.permits.keys() - found.keys()) | in_use.keys():
            used, *lines = from_json(store.permits.get(allowance, "[0,1,1,1,1,1,1]"))
            if used != in_use[allowance]:
                mend = ("HSET", self._key("permits"), allowance, to_json([in_use[allowance], *lines]))
                yield Problem(f"the limit {allowance.partition(':')[0]} miscounts its permits", (mend,))
        for field in store.signal_fields:
            if not (main := tasks.get(re.split("[: ]", field)[0])) or "signals" not in main.extra:
                yield Problem(f"the signal {field} belongs to no group", (("HDEL", self._key("signals"), field),))
        due = {name: schedule["due"] for name, schedule in store.schedules.items()}
        yield from self._compare(
            "schedule_times", due, store.schedule_times, "ZREM", lambda name, at: ("ZADD", at, name)
        )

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
            scored["index"][member] = lane_score(derived_facts.lane(task), int(task.root))
            tags = [f"tag:{tag}" for tag in from_json(store.tags.get(task.id, "[]"))]
            for lane in tags + derived_facts.side_lanes(task) + ["groups"] * ("group" in task.extra):
                scored[f"lane:{lane}"][member] = 0
            if task.id in store.task_keys:
                scored["keys"][f"{task.root}\0{store.task_keys[task.id]}\0{task.id}"] = 0
            if task.due:
                scored["timers"][task.id] = task.due
            if "due_at" in task.extra and task.state not in CLOSED_STATES:
                scored["due"][task.id] = task.extra["due_at"]
            leased = task.state == "running" and task.token and not task.handler and "questions" not in task.extra
            has_deadline = task.extra.get("held_by") == "signal" and "signal_timeout" in task.extra
            if bool(task.due) != bool(leased or has_deadline or task.state == "scheduled"):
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
