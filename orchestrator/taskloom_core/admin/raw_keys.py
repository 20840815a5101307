"""A space's raw keys, read into memory a little at a time so that Redis is never held for long."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from pydantic_core import from_json, to_json

from taskloom_core.store import rq_prefix
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import stored_names

TEXTS = (*stored_names.TEXTS, *dict(stored_names.RARE_TEXTS), "origin", "outline")
STANDINGS = ("pending", "ready", "running", "paused", "failed", "completed", "cancelled", "skipped")
_A_CALL = 1_000


class Record(NamedTuple):
    """A task's id and then its record, as lua/model/record_text.lua lays it out."""

    id: str
    state: str
    root: str
    parent: str
    order: int
    waits: int
    priority: int
    handler: str
    attempts: int
    serial: int
    ticket: str
    created: int
    changed_after: int
    holder: str
    started_after: int
    token: str
    due: int
    extra: dict[str, Any]
    directory: str = ""
    counts: list[int] | None = None  # a container's children, by STANDINGS

    @property
    def is_container(self) -> bool:
        return self.counts is not None

    @property
    def children(self) -> dict[str, int]:
        return dict(zip(STANDINGS, self.counts or (), strict=False))

    def stored(self) -> bytes:
        return to_json(self[1:] if self.is_container else self[1:-1])


class Snapshot:
    """It is consistent only if nothing was written while it was read."""

    def __init__(self, engine: Engine) -> None:
        self._redis = cast(Any, engine.redis)
        self.prefix, self.workspace = engine.prefix, engine.workspace
        self.rq_prefix = rq_prefix.of(self._redis, self.workspace)
        self.keys = set(self._names(self.prefix))
        self.tasks = {number: Record(number, *from_json(text)) for number, text in self._hash("tasks")}
        self.list_fields: dict[str, list[str]] = {}
        self.dependencies, self.dependents, self.children = map(self._lists, ("dependencies", "dependents", "children"))
        self.last_id = int(self._redis.hget(self.prefix + "meta", "last_id") or 0)
        self.aside = set((self._redis.hget(self.prefix + "meta", "aside") or b"").decode().split())
        self.tags, self.groups = dict(self._hash("tags")), dict(self._hash("groups"))
        self.load = {handler: from_json(text) for handler, text in self._hash("load")}
        self.leases = set(self._scores(self.prefix + "leases"))
        sorted_sets = [key for key in self.keys if key.startswith("lane:") or key in ("index", "keys", "timers", "due")]
        self.scored = {name: self._scores(self.prefix + name) for name in sorted_sets}
        automation = self._redis.hget(self.prefix + "meta", "automation")
        self.tracks_fates = "tracks_fates" in from_json(automation or "{}")
        self.task_keys, self.permits = dict(self._hash("key")), dict(self._hash("permits"))
        self.signal_fields = [field for field, _ in self._hash("signals")]
        self.schedules = {name: from_json(text) for name, text in self._hash("schedules")}
        self.schedule_times = self._scores(self.prefix + "schedule_times")
        self.sessions = dict(self._hash("sessions"))
        self.owners = {name: {number for number, _ in self._hash(name)} for name in (*TEXTS, "fingerprints")}
        self.owners |= {name: set(self._under(f"{name}:")) for name in ("history", "notes")}
        self.jobs: set[str] = set()
        self.listed_jobs: dict[str, set[str]] = defaultdict(set)
        if self.prefix == f"taskloom:{self.workspace}:":
            self._read_tickets()

    def _names(self, prefix: str) -> Iterator[str]:
        return (key.decode()[len(prefix) :] for key in self._redis.scan_iter(prefix + "*", _A_CALL))

    def _under(self, start: str) -> list[str]:
        return [key.removeprefix(start) for key in self.keys if key.startswith(start)]

    def _hash(self, name: str) -> Iterator[tuple[str, str]]:
        found = self._redis.hscan_iter(self.prefix + name, count=_A_CALL) if name in self.keys else ()
        return ((field.decode(), value.decode()) for field, value in found)

    def _scores(self, key: str) -> dict[str, int]:
        return {member.decode(): int(score) for member, score in self._redis.zscan_iter(key, count=_A_CALL)}

    def _lists(self, name: str) -> dict[str, list[str]]:
        pages, lists = dict(self._hash(name)), {}
        self.list_fields[name] = list(pages)
        for number in [field for field in pages if ":" not in field]:
            full, *last = pages.pop(number).split()
            lists[number] = [
                item for page in range(int(full)) for item in pages.pop(f"{number}:{page + 1}", "").split()
            ] + last
        return lists | {field: text.split() for field, text in pages.items()}  # pages that no list owns

    def _read_tickets(self) -> None:
        start = f"{self.workspace}-t"
        self.jobs = {
            start + rest
            for rest in self._names(f"{self.rq_prefix}:job:{start}")
            if rest.replace("-", "", 1).isdecimal()
        }
        for kind in ("queue", "wip", "finished", "failed"):
            prefix = f"{self.rq_prefix}:{kind}:{self.workspace}."
            for queue in self._names(prefix):
                key = prefix + queue
                if kind == "queue":
                    pages = range(0, self._redis.llen(key), _A_CALL)
                    jobs = {
                        job.decode() for first in pages for job in self._redis.lrange(key, first, first + _A_CALL - 1)
                    }
                else:
                    jobs = {member.partition(":")[0] for member in self._scores(key)}
                self.listed_jobs[f"{kind}:{queue}"] = jobs
