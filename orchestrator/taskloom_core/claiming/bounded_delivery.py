"""The library as tools use it: it reads little more of results than a reply can show, and marks where it stopped."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from taskloom_core import Claim, Orchestrator
from taskloom_core.claiming.agent_claims import Delivery
from taskloom_core.memory.store import Memories, Memory, memory_from, memory_number
from taskloom_core.model import references
from taskloom_core.reading import result_excerpts, results
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import decode_replies
from taskloom_mcp.tools import replies

# A task's own fields and a memory have limits, and are read whole. After this many bytes of them, no more are.
_WHOLE_BYTES = 1_048_576
_MOST_IN_FULL = 100  # claims; with more, a reply has room only for their ids and tokens
_LEAST = 200
_A_CALL = 500


def _result_within(engine: Engine, number: str, most: int) -> Any:
    """A result, or its beginning and the way to read the rest."""
    text, _, length = result_excerpts.beginning(engine, number, most)
    if length == len(text.encode()):
        return from_json(text)
    return replies.from_beginning(text, length, replies.read_with(f"t{number}", "result"))


class _SparingDelivery(Delivery):
    """Results come whole until they would fill the reply. From then on, each has only its share of one."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._room, self._share = replies.MOST_BYTES, replies.MOST_BYTES
        self._whole_bytes_left, self._in_full_left = _WHOLE_BYTES, _MOST_IN_FULL
        self._stored = lru_cache(4)(lambda number: engine.read("results", {"ids": [number]})[0])

    def claims(self, held: list[dict[str, str]]) -> list[Claim]:
        self._share = replies.MOST_BYTES // max(len(held), 1)
        return super().claims(held)

    def _read(self, numbers: list[str]) -> Any:
        if self._whole_bytes_left <= 0 or self._in_full_left <= 0:
            return self.engine.read("get", {"ids": numbers, "brief": True})
        raws = super()._read(numbers[: self._in_full_left])
        self._whole_bytes_left -= replies.size(raws)
        self._in_full_left -= len(raws)
        return raws

    def claim(self, raw: decode_replies.Raw, token: str) -> Claim:
        claim = super().claim(raw, token)
        claim.cut = "read it with getTodo" if raw.get("brief") else None
        return claim

    def _most_for_one_of(self, count: int) -> int:
        return max(self._room, self._share // count, _LEAST)

    def _is_full(self, room_at_first: int) -> bool:
        return min(room_at_first, 0) - self._room >= self._share

    def _dependency_results(self, numbers: list[str]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        room_at_first, done = self._room, 0
        while done < len(numbers):
            most = self._most_for_one_of(len(numbers))
            for raw in self.engine.read("results", {"ids": numbers[done : done + _A_CALL], "most": most}):
                number, done = numbers[done], done + 1
                if not raw or raw["state"] not in results.DONE or not ("result" in raw or "long" in raw):
                    continue
                if self._is_full(room_at_first):
                    return found | {"cut": f"{len(numbers) - done + 1:,} more; read each dependency with getTodo"}
                most = self._most_for_one_of(len(numbers))
                result = _result_within(self.engine, number, most) if "long" in raw else from_json(raw["result"])
                if result is not None:
                    found[f"t{number}"] = result
                    self._spend(result, most, len(number))
        return found

    def _spend(self, value: Any, most: int, besides: int = 0) -> None:
        self._room -= besides + (most if replies.marker_of(value) else replies.size(value))

    def _along(self, number: str, path: list[str], most: int) -> Any:
        """As much of a result as a path leads through. A container's other items are left as None."""
        if not path:
            return _result_within(self.engine, number, most)
        if not (raw := self._stored(number)) or raw["state"] not in results.DONE:
            return None
        if "children" not in raw:
            return from_json(raw.get("result", "null"))
        children = raw["children"].split()
        items: list[Any] = [None] * len(children)
        if path[0].isdecimal() and (index := int(path[0])) < len(children):
            items[index] = self._along(children[index], path[1:], most)
        return items

    def _params(self, task_id: str, params: Any, sources: Any) -> Any:
        placed, room_at_first = references.decode(params, sources, task_id), self._room

        def value_of(reference: references.ResultOf) -> Any:
            number, way = str(reference.task)[1:], replies.read_with(str(reference.task), "result")
            if self._is_full(room_at_first):
                return f"[cut; {way}]"
            path, most = references.steps(reference), self._most_for_one_of(len(placed))
            raw = self._stored(number) if path else self.engine.read("results", {"ids": [number], "most": 0})[0]
            if not raw or raw["state"] != "completed":
                raise results.unavailable(reference)
            value = references.follow(self._along(number, path, most), reference)
            value = value if replies.marker_of(value) else replies.cut(value, most, way)
            self._spend(value, most)
            return value

        return references.replace(params, placed, value_of)

    def _memories(self, memory_ids: Sequence[str]) -> list[Memory]:
        found: list[Memory] = []
        for memory_id in memory_ids:
            if self._whole_bytes_left <= 0 and found:  # the claim's linkedMemories still names them all
                break
            found += (read := super()._memories([memory_id]))
            self._whole_bytes_left -= replies.size(read)
        return found


class Previews(Memories):
    """Lists memories with just over `most` bytes of each one's content: its share of `room`, or else `least`."""

    def __init__(self, engine: Engine, least: int, room: int = 0) -> None:
        super().__init__(engine)
        self._least, self._room, self.most = least, room, least

    def existing(self, memory_ids: Iterable[object]) -> list[Memory]:
        numbers, raws = [*map(memory_number, memory_ids)], list[Any]()
        self.most = max(self._least, self._room // max(len(numbers), 1))
        while rest := numbers[len(raws) :]:
            raws += self._engine.read("memory_beginnings", {"ids": rest, "most": self.most})
        return [memory_from(raw) for raw in raws if raw]


class SparingOrchestrator(Orchestrator):
    def _container_result(self, number: str) -> Any:
        return _result_within(self.engine, number, replies.MOST_BYTES)

    def _delivery(self) -> Delivery:
        return _SparingDelivery(self.engine)
