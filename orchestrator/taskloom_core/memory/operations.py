"""What can be done with memories, as steps. Redis holds the truth, and search indexes are rebuilt from it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from taskloom_core.memory.records import fetch, memory_from, memory_number
from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError, NotFoundError
from taskloom_core.model.inputs import Description, Input, Note, Tags, Title
from taskloom_core.model.memories import Memory
from taskloom_core.model.parsing import parse
from taskloom_core.store.engine import Engine, with_engine
from taskloom_core.store.protocol import Store
from taskloom_core.store.steps import Steps
from taskloom_core.store.wire import encode_tasks

if TYPE_CHECKING:
    from taskloom_core.memory.search import Index


class _Fields(Input):
    content: Description | None = None
    summary: Note | None = None
    tags: Tags | None = None


class _Query(Input):
    query: Title | None = None
    tags: Tags | None = None
    limit: int = Field(ge=1, le=limits.PAGE)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,14}$")] | None = None


class MemoryOperations:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, content: str, summary: str | None = None, tags: list[str] | None = None) -> Steps[Memory]:
        given = parse(_Fields, {"content": content, "summary": summary, "tags": tags})
        if not given.content:
            raise InvalidInputError("content is required.")
        return self._write(given.model_dump(exclude_none=True))

    def update(
        self, memory_id: str, content: str | None = None, summary: str | None = None, tags: list[str] | None = None
    ) -> Steps[Memory]:
        given = parse(_Fields, {"content": content, "summary": summary, "tags": tags})
        return self._write(given.model_dump(exclude_none=True) | {"id": memory_number(memory_id)})

    def _write(self, memory: dict[str, Any]) -> Steps[Memory]:
        if not (
            written := (yield from self._store.write("remember", {"memories": [memory], "show": True})).get("memory")
        ):
            raise NotFoundError("The change was made, and the memory has since been deleted.")
        return memory_from(written)

    def delete(self, memory_id: str) -> Steps[None]:
        yield from self._store.write("forget", {"id": memory_number(memory_id)})

    def get(self, memory_id: str) -> Steps[Memory]:
        if not (found := (yield from self.existing([memory_id]))):
            raise NotFoundError(f"There is no memory m{memory_number(memory_id)} in this workspace.")
        return found[0]

    def existing(self, memory_ids: Iterable[object], *, most_bytes: int | None = None) -> Steps[list[Memory]]:
        """Those of the memories that exist. With `most_bytes`, only just over that much content is read of each."""
        found = yield from fetch.steps(self._store, map(memory_number, memory_ids), most_bytes)
        return [memory_from(raw) for _, raw in found if raw]

    def links(self, memory_ids: Sequence[str]) -> Steps[str]:
        """What a task stores to link to these memories, which must exist."""
        if len(memory_ids) > limits.LINKS:
            raise InvalidInputError(f"A task can link to at most {limits.LINKS} memories.")
        found = []
        for memory_id in memory_ids:
            found.append((yield from self.get(memory_id)).id)
        return encode_tasks.as_text(list(dict.fromkeys(found)))

    def count(self) -> Steps[int]:
        return int((yield from self._store.read("memory_ids", {"limit": 0}))["count"])

    def page(
        self,
        tags: list[str] | None = None,
        limit: int = 50,
        cursor: str | None = None,
        *,
        most_bytes: int | None = None,
    ) -> Steps[tuple[list[Memory], str | None]]:
        """The newest memories that have all the tags, and the cursor for the next page."""
        asked = parse(_Query, {"tags": tags, "limit": limit, "cursor": cursor})
        wanted, before, found = set(asked.tags or ()), asked.cursor, list[Memory]()
        while len(found) <= asked.limit:
            args = {"tag": min(wanted, default=None), "before": before, "limit": asked.limit + 1}
            numbers = list((yield from self._store.read("memory_ids", args))["ids"])
            listed = yield from self.existing(numbers, most_bytes=most_bytes)
            found += [memory for memory in listed if wanted.issubset(memory.metadata.tags)]
            if len(numbers) <= asked.limit:
                break
            before = numbers[-1]
        return found[: asked.limit], found[asked.limit - 1].id[1:] if len(found) > asked.limit else None

    def build_index(self) -> Steps[None]:
        """Do now what the first search would have to."""
        if (yield from self.count()):
            yield from with_engine(lambda engine: _index_of(engine).catch_up())

    def best_matches(self, query: str, limit: int = 10, tags: list[str] | None = None) -> Steps[list[str]]:
        """The ids of what `search` would give."""
        asked = parse(_Query, {"query": query, "tags": tags, "limit": limit})
        if not (asked.query or "").strip():
            raise InvalidInputError("query is required.")
        numbers = yield from with_engine(lambda engine: _index_of(engine).search(query, asked.limit, asked.tags or []))
        return [f"m{number}" for number in numbers]

    def search(self, query: str, limit: int = 10, tags: list[str] | None = None) -> Steps[list[Memory]]:
        """The best matches first, among those that have all the tags."""
        return (yield from self.existing((yield from self.best_matches(query, limit, tags))))


def _index_of(engine: Engine) -> "Index":
    """Using it blocks: it is shared between threads under a lock, and ranks with native code."""
    from taskloom_core.memory.search import index_of  # slow to import

    return index_of(engine)
