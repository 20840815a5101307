"""Memories in Redis, which holds the truth. Search indexes are rebuilt from it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from taskloom_core.model import limits
from taskloom_core.model.errors import InvalidInputError, NotFoundError
from taskloom_core.model.inputs import Description, Input, Note, Tags, Title
from taskloom_core.model.parsing import parse
from taskloom_core.store.engine import Engine
from taskloom_core.store.wire import encode_tasks


class Metadata(BaseModel):
    model_config = ConfigDict(defer_build=True)

    created_at: datetime
    updated_at: datetime
    tags: Tags = []


class Memory(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    content: Description
    summary: Note | None = None
    metadata: Metadata


class _Fields(Input):
    content: Description | None = None
    summary: Note | None = None
    tags: Tags | None = None


class _Query(Input):
    query: Title | None = None
    tags: Tags | None = None
    limit: int = Field(ge=1, le=limits.PAGE)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,14}$")] | None = None


def memory_number(memory_id: object) -> str:
    if not (found := re.fullmatch(r"\s*[mM]?0*([1-9][0-9]{0,13})\s*", str(memory_id))):
        raise InvalidInputError(f"{str(memory_id)[:60]!r} is not a memory's id. Those look like m7.")
    return found[1]


def memory_from(raw: dict[str, Any]) -> Memory:
    return Memory.model_validate(raw | {"id": f"m{raw['id']}", "metadata": raw | {"tags": list(raw["tags"])}})


def fetch(engine: Engine, numbers: Iterable[str]) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each number with its memory as the engine gives it, or None if that is gone."""
    wanted, start = list(numbers), 0
    while start < len(wanted):
        found = engine.read("memories", {"ids": wanted[start : start + limits.PAGE]})
        yield from zip(wanted[start : start + len(found)], (raw or None for raw in found), strict=True)
        start += len(found)


class Memories:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, content: str, summary: str | None = None, tags: list[str] | None = None) -> Memory:
        given = parse(_Fields, {"content": content, "summary": summary, "tags": tags})
        if not given.content:
            raise InvalidInputError("content is required.")
        return self._write(given.model_dump(exclude_none=True))

    def update(
        self, memory_id: str, content: str | None = None, summary: str | None = None, tags: list[str] | None = None
    ) -> Memory:
        given = parse(_Fields, {"content": content, "summary": summary, "tags": tags})
        return self._write(given.model_dump(exclude_none=True) | {"id": memory_number(memory_id)})

    def _write(self, memory: dict[str, Any]) -> Memory:
        if not (written := self._engine.write("remember", {"memories": [memory], "show": True}).get("memory")):
            raise NotFoundError("The change was made, and the memory has since been deleted.")
        return memory_from(written)

    def delete(self, memory_id: str) -> None:
        self._engine.write("forget", {"id": memory_number(memory_id)})

    def get(self, memory_id: str) -> Memory:
        if not (found := self.existing([memory_id])):
            raise NotFoundError(f"There is no memory m{memory_number(memory_id)} in this workspace.")
        return found[0]

    def existing(self, memory_ids: Iterable[object]) -> list[Memory]:
        return [memory_from(raw) for _, raw in fetch(self._engine, map(memory_number, memory_ids)) if raw]

    def links(self, memory_ids: Sequence[str]) -> str:
        """What a task stores to link to these memories, which must exist."""
        if len(memory_ids) > limits.LINKS:
            raise InvalidInputError(f"A task can link to at most {limits.LINKS} memories.")
        return encode_tasks.as_text(list(dict.fromkeys(self.get(memory_id).id for memory_id in memory_ids)))

    def count(self) -> int:
        return int(self._engine.read("memory_ids", {"limit": 0})["count"])

    def page(
        self, tags: list[str] | None = None, limit: int = 50, cursor: str | None = None
    ) -> tuple[list[Memory], str | None]:
        """The newest memories that have all the tags, and the cursor for the next page."""
        asked = parse(_Query, {"tags": tags, "limit": limit, "cursor": cursor})
        wanted, before, found = set(asked.tags or ()), asked.cursor, list[Memory]()
        while len(found) <= asked.limit:
            args = {"tag": min(wanted, default=None), "before": before, "limit": asked.limit + 1}
            numbers = list(self._engine.read("memory_ids", args)["ids"])
            found += [memory for memory in self.existing(numbers) if wanted.issubset(memory.metadata.tags)]
            if len(numbers) <= asked.limit:
                break
            before = numbers[-1]
        return found[: asked.limit], found[asked.limit - 1].id[1:] if len(found) > asked.limit else None

    def build_index(self) -> None:
        """Do now what the first search would have to."""
        if self.count():
            from taskloom_core.memory.search import index_of

            index_of(self._engine).catch_up()

    def search(self, query: str, limit: int = 10, tags: list[str] | None = None) -> list[Memory]:
        """The best matches first, among those that have all the tags."""
        from taskloom_core.memory.search import index_of

        asked = parse(_Query, {"query": query, "tags": tags, "limit": limit})
        if not (asked.query or "").strip():
            raise InvalidInputError("query is required.")
        return self.existing(index_of(self._engine).search(query, asked.limit, asked.tags or []))
