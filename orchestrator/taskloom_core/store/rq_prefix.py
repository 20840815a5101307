"""The prefix of RQ's keys. A workspace keeps the one that it was first written with, whatever RQ_KEY_PREFIX says."""

import re
from collections import Counter
from itertools import islice
from typing import Any

import redis
from pydantic_core import from_json
from redis.client import Pipeline
from rq.defaults import RQ_KEY_PREFIX

_A_CALL = 1_000
_SERIAL, _TICKET = 8, 9  # in a record, as lua/model/record_text.lua lays it out


def of(connection: Any, workspace: str) -> str:
    stored, written = connection.hmget(f"taskloom:{workspace}:meta", "rq_prefix", "format")
    if stored:
        return str(stored.decode())
    return _work_out(connection, workspace) if written else RQ_KEY_PREFIX


def _work_out(connection: Any, workspace: str) -> str:
    """Format 1 did not store it. It is the one with the most tickets that tasks still hold, or else the most at all."""
    pattern, held, seen = re.compile(rf"(.+):job:{re.escape(workspace)}-t(\d+)-(\d+)"), Counter[str](), Counter[str]()
    keys = connection.scan_iter(f"*:job:{workspace}-t*", _A_CALL)
    jobs = (found.groups() for key in keys if (found := pattern.fullmatch(key.decode(errors="replace"))))
    while page := list(islice(jobs, _A_CALL)):
        texts = connection.hmget(f"taskloom:{workspace}:tasks", [number for _, number, _ in page])
        for (prefix, _, serial), text in zip(page, texts, strict=True):
            record = text and from_json(text)
            held[prefix] += bool(record and record[_TICKET] and record[_SERIAL] == int(serial))
            seen[prefix] += 1
    return max([RQ_KEY_PREFIX, *seen], key=lambda prefix: (held[prefix], seen[prefix]))


def _rename(value: Any, old: str, new: str) -> Any:
    if isinstance(value, str) and value.startswith(f"{old}:"):
        return new + value[len(old) :]
    if isinstance(value, bytes) and value.startswith(f"{old}:".encode()):
        return new.encode() + value[len(old) :]
    return value


class _Renaming:
    prefix = RQ_KEY_PREFIX

    def stored_name(self, name: Any) -> Any:
        return _rename(name, RQ_KEY_PREFIX, self.prefix)

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        return super().execute_command(*map(self.stored_name, arguments), **options)  # type: ignore[misc]


class _RenamingPipeline(_Renaming, Pipeline):
    pass


class RqConnection(_Renaming, redis.Redis):
    """For RQ's own classes, which fix their prefix on import. It puts the workspace's in place of theirs."""

    def __init__(self, connection: redis.Redis, workspace: str) -> None:
        super().__init__(connection_pool=connection.connection_pool)
        self._plain, self._workspace = connection, workspace
        # RQ's sets of queues and of workers hold the names of keys.
        self.set_response_callback(
            "SMEMBERS", lambda members, **_: {_rename(member, self.prefix, RQ_KEY_PREFIX) for member in members}
        )

    def refresh(self) -> "RqConnection":
        self.prefix = of(self._plain, self._workspace)
        return self

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Pipeline:
        pipeline = _RenamingPipeline(self.connection_pool, self.response_callbacks, transaction, shard_hint)
        pipeline.prefix = self.prefix
        return pipeline
