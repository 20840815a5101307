"""Delivers claims to a reader with little room. It reads little more than fits, and marks where it stopped."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from taskloom_core.claiming.agent_claims import Delivery
from taskloom_core.model import references
from taskloom_core.model.memories import Memory
from taskloom_core.model.outputs import Claim
from taskloom_core.reading import cutting, result_excerpts, results
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps
from taskloom_core.store.wire import decode_replies

# A task's own fields and a memory have limits, and are read whole. After this many bytes of them, no more are.
_WHOLE_BYTES = 1_048_576
_MOST_IN_FULL = 100  # claims; with more, a reply has room only for their ids and tokens
_A_CALL = 500
_KEPT_RESULTS = 4


class BoundedDelivery(Delivery):
    """Results come whole until they would fill the reply. From then on, each has only its share of one."""

    def __init__(self, store: Store, most_bytes: int) -> None:
        super().__init__(store)
        self._most_bytes = self._room = self._share = most_bytes
        self._whole_bytes_left, self._in_full_left = _WHOLE_BYTES, _MOST_IN_FULL
        self._lately_read: dict[str, Any] = {}

    def _stored(self, number: str) -> Steps[Any]:
        """Many references may lead into one result, so the last few are kept."""
        if number not in self._lately_read:
            [self._lately_read[number]] = yield from self.store.read("results", {"ids": [number]})
        raw = self._lately_read[number] = self._lately_read.pop(number)
        if len(self._lately_read) > _KEPT_RESULTS:
            del self._lately_read[next(iter(self._lately_read))]
        return raw

    def claims(self, held: list[dict[str, str]]) -> Steps[list[Claim]]:
        self._share = self._most_bytes // max(len(held), 1)
        return super().claims(held)

    def _read(self, numbers: list[str]) -> Steps[Any]:
        if self._whole_bytes_left <= 0 or self._in_full_left <= 0:
            return (yield from self.store.read("get", {"ids": numbers, "brief": True}))
        raws = yield from super()._read(numbers[: self._in_full_left])
        self._whole_bytes_left -= cutting.size(raws)
        self._in_full_left -= len(raws)
        return raws

    def claim(self, raw: decode_replies.Raw, token: str) -> Steps[Claim]:
        claim = yield from super().claim(raw, token)
        claim.cut = "read it with getTodo" if raw.get("brief") else None
        return claim

    def _most_for_one_of(self, count: int) -> int:
        return max(self._room, self._share // count, cutting.LEAST)

    def _is_full(self, room_at_first: int) -> bool:
        return min(room_at_first, 0) - self._room >= self._share

    def results_of(self, numbers: list[str]) -> Steps[dict[str, Any]]:
        found: dict[str, Any] = {}
        room_at_first, done = self._room, 0
        while done < len(numbers):
            most = self._most_for_one_of(len(numbers))
            for raw in (yield from self.store.read("results", {"ids": numbers[done : done + _A_CALL], "most": most})):
                number, done = numbers[done], done + 1
                if not raw or raw["state"] not in results.DONE or not ("result" in raw or "long" in raw):
                    continue
                if self._is_full(room_at_first):
                    return found | {"cut": f"{len(numbers) - done + 1:,} more; read each dependency with getTodo"}
                most = self._most_for_one_of(len(numbers))
                if "long" in raw:
                    result = yield from result_excerpts.within(self.store, number, most)
                else:
                    result = from_json(raw["result"])
                if result is not None:
                    found[f"t{number}"] = result
                    self._spend(result, most, len(number))
        return found

    def _spend(self, value: Any, most: int, besides: int = 0) -> None:
        self._room -= besides + (most if cutting.marker_of(value) else cutting.size(value))

    def _along(self, number: str, path: list[str], most: int) -> Steps[Any]:
        """As much of a result as a path leads through. A container's other items are left as None."""
        if not path:
            return (yield from result_excerpts.within(self.store, number, most))
        if not (raw := (yield from self._stored(number))) or raw["state"] not in results.DONE:
            return None
        if "children" not in raw:
            return from_json(raw.get("result", "null"))
        children = raw["children"].split()
        items: list[Any] = [None] * len(children)
        if path[0].isdecimal() and (index := int(path[0])) < len(children):
            items[index] = yield from self._along(children[index], path[1:], most)
        return items

    def _params(self, task_id: str, params: Any, sources: Any) -> Steps[Any]:
        placed, room_at_first = references.decode(params, sources, task_id), self._room
        values = []
        for _, reference in placed:
            values.append((yield from self._value_of(reference, room_at_first, len(placed))))
        in_order = iter(values)
        return references.replace(params, placed, lambda _: next(in_order))

    def _value_of(self, reference: references.ResultOf, room_at_first: int, count: int) -> Steps[Any]:
        number, way = str(reference.task)[1:], cutting.read_with(str(reference.task), "result")
        if self._is_full(room_at_first):
            return f"[cut; {way}]"
        path, most = references.steps(reference), self._most_for_one_of(count)
        if path:
            raw = yield from self._stored(number)
        else:
            [raw] = yield from self.store.read("results", {"ids": [number], "most": 0})
        if not raw or raw["state"] == "running":  # then it is the task itself, standing in for one that has gone
            raise results.unavailable(reference)
        if raw["state"] != "completed":
            return None
        value = references.follow((yield from self._along(number, path, most)), reference)
        value = value if cutting.marker_of(value) else cutting.cut(value, most, way)
        self._spend(value, most)
        return value

    def _memories(self, memory_ids: Sequence[str]) -> Steps[list[Memory]]:
        found: list[Memory] = []
        for memory_id in memory_ids:
            if self._whole_bytes_left <= 0 and found:  # the claim's linkedMemories still names them all
                break
            found += (read := (yield from super()._memories([memory_id])))
            self._whole_bytes_left -= cutting.size(read)
        return found
