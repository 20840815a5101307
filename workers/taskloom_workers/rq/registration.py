"""A worker as RQ's tools see it: its registration, heartbeat, counts and commands."""

import json
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import redis
from rq import Queue, worker_registration
from rq.command import parse_payload
from rq.utils import now
from rq.worker import BaseWorker, WorkerStatus

from taskloom_core.claiming.worker_session import Pulse
from taskloom_core.store.rq_prefix import RqConnection

_LIFE = 9  # seconds for which a silent worker is still listed: it is gone by the time that its lease lapses


class RqWorker(BaseWorker):
    """RQ's own loop spends 57 commands on a job, so only its bookkeeping is used."""

    def __init__(self, connection: redis.Redis, name: str, hear: Callable[..., None], bell: str, checkout: str) -> None:
        self._redis, self._workspace = connection, bell.split(":")[1]
        self._renaming = RqConnection(connection, workspace=self._workspace).refresh()
        super().__init__([], name, connection=self._renaming, worker_ttl=_LIFE)
        self._hear, self._bell, self._closed = hear, bell, threading.Event()
        self._checkout, self._unsent = checkout, [0, 0, 0.0]
        self._files: dict[str, str] = {}
        self.birth_date = self.last_heartbeat = now()
        threading.Thread(target=self._listen, name="bell", daemon=True).start()

    @property
    def connection_timeout(self) -> int:
        return 0  # RQ would otherwise lengthen the socket timeout for its blocking reads

    def offer(self, queues: list[str], files: dict[str, str]) -> None:
        """Listen to these queues in place of any before. `files` has the one that defines each handler."""
        self._files = files if self._checkout else {}
        worker_registration.unregister(self)
        self._renaming.refresh()  # a new workspace has stored its prefix by now
        self.queues = [Queue(name, connection=self.connection) for name in queues]
        for queue in self.queues:
            worker_registration.clean_worker_registry(queue)
        self._register()

    def _register(self) -> None:
        with self.connection.pipeline() as pipeline:
            pipeline.hset(
                self.key,
                mapping=self.serialize() | {"state": WorkerStatus.IDLE.value, "taskloom_checkout": self._checkout},
            )
            pipeline.hset(self.key, "taskloom_files", json.dumps(self._files))
            pipeline.expire(self.key, _LIFE)
            worker_registration.register(self, pipeline)
            pipeline.execute()

    def neighbours_files(self) -> dict[str, dict[str, str]]:
        """The `files` of each live worker in this checkout and workspace, by its name."""
        self._renaming.refresh()
        found = {}
        for other in BaseWorker.all(self.connection):
            stored: Any = self.connection.hmget(other.key, ["taskloom_checkout", "taskloom_files"])
            is_in_workspace = any(name.startswith(f"{self._workspace}.") for name in other.queue_names())
            if is_in_workspace and stored[0] == self._checkout.encode() and stored[1] and self._is_listening(other):
                found[other.name] = json.loads(stored[1])
        return found

    def _is_listening(self, other: BaseWorker) -> bool:
        """A killed worker stays registered for some seconds, but its subscription ends at once."""
        counts: Any = self._redis.pubsub_numsub(self._renaming.stored_name(other.pubsub_channel_name))
        return bool(counts[0][1])

    def tally(self, completed: int, failed: int, seconds: float) -> None:
        self._unsent = [self._unsent[0] + completed, self._unsent[1] + failed, self._unsent[2] + seconds]

    def beat(self, pulse: Pulse) -> None:
        state = WorkerStatus.BUSY if pulse.running else WorkerStatus.SUSPENDED if pulse.suspended else WorkerStatus.IDLE
        with self.connection.pipeline() as pipeline:
            pipeline.exists(self.key)
            self.heartbeat(_LIFE, pipeline)
            self.set_state(state.value, pipeline)
            if any(self._unsent):
                pipeline.hincrby(self.key, "successful_job_count", int(self._unsent[0]))
                pipeline.hincrby(self.key, "failed_job_count", int(self._unsent[1]))
                self.increment_total_working_time(timedelta(seconds=self._unsent[2]), pipeline)
            existed = pipeline.execute()[0]
        self._unsent = [0, 0, 0.0]
        if not existed:  # it expired in an outage
            self._register()

    def handle_payload(self, message: Any) -> None:
        command = parse_payload(message)
        self._hear("command", command.get("command"), command.get("job_id"))

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                with self.connection.pubsub() as channels:
                    prefix = self._renaming.prefix
                    channels.subscribe(self._bell, self._renaming.stored_name(self.pubsub_channel_name))
                    while not self._closed.is_set() and prefix == self._renaming.prefix:
                        self._dispatch(channels.get_message(timeout=2))
            except Exception:  # of any kind, or the worker would hear no more bells or commands
                self._closed.wait(0.5)

    def _dispatch(self, message: dict[str, Any] | None) -> None:
        if not message:
            return
        if message["type"] == "subscribe":
            self._hear("bell", "listening", "")
        elif message["channel"].decode() == self._bell:
            kind, _, subject = message["data"].decode().partition(" ")
            self._hear("bell", kind, subject)
        else:
            self.handle_payload(message)

    def close(self) -> None:
        self._closed.set()
        self.register_death()  # type: ignore[no-untyped-call]
