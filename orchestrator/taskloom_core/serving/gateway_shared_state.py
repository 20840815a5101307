"""What one gateway leaves for another, since any of them may take a client's next request.

Each is a short-lived key. A change to it is announced with an event whose one group is its `topic`.
"""

from typing import Any

from taskloom_core.store.engine import Engine


class _SharedKey:
    def __init__(self, engine: Engine, topic: str, kept_seconds: int) -> None:
        self._engine, self.topic, self._kept_seconds = engine, topic, kept_seconds
        self._redis: Any = engine.redis
        self._key = engine.prefix + topic


class SharedFlag(_SharedKey):
    def set(self) -> None:
        self._engine.persist(lambda: self._redis.set(self._key, 1, ex=self._kept_seconds))
        self._engine.announce(self.topic)

    def is_set(self) -> bool:
        return bool(self._engine.persist(self._redis.exists, self._key))


class SharedSet(_SharedKey):
    """It is kept for `kept_seconds` after its last use."""

    def read(self) -> set[str]:
        self._engine.persist(self._redis.expire, self._key, self._kept_seconds)
        return {member.decode() for member in self._engine.persist(self._redis.smembers, self._key)}

    def change(self, member: str, is_in: bool) -> None:
        def write() -> None:
            with self._redis.pipeline() as pipeline:
                (pipeline.sadd if is_in else pipeline.srem)(self._key, member)
                pipeline.expire(self._key, self._kept_seconds).execute()

        self._engine.persist(write)
        self._engine.announce(self.topic)
