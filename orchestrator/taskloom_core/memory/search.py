"""A process's search index of one workspace. Each search first brings it up to date from Redis."""

import logging
import threading
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from taskloom_core.memory.records import fetch
from taskloom_core.memory.text_index import Words
from taskloom_core.model import limits
from taskloom_core.store.engine import Engine

if TYPE_CHECKING:
    from taskloom_core.memory.embeddings import Meanings

log = logging.getLogger("taskloom.memory")

_CANDIDATES = 200  # matches by words that are weighed with their meaning
_opening = threading.Lock()


@cache
def has_model() -> bool:
    if not find_spec("fastembed"):
        return False
    try:
        from taskloom_core.memory import embeddings

        embeddings.model()
    except Exception as error:
        log.warning("The embedding model can't be loaded, so memories are searched by their words alone: %s", error)
        return False
    return True


class Index:
    def __init__(self, engine: Engine, *, by_meaning: bool) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._words, self._revision, self._known = Words(), "0", set[int]()
        self._meanings: Meanings | None = None
        if by_meaning:
            from taskloom_core.memory import embeddings

            self._meanings = embeddings.Meanings(engine)
        self._uncommitted = False

    def catch_up(self) -> None:
        with self._lock:
            while log := self._engine.read("memory_log", {"after": self._revision, "limit": limits.PAGE}):
                self._apply(dict(zip(log[::2], log[1::2], strict=True)))
                self._revision = log[-1]
            if self._uncommitted:
                self._words.commit()
                if self._meanings:
                    self._meanings.commit()
                self._uncommitted = False

    def _apply(self, revisions: dict[str, str]) -> None:
        added, self._uncommitted = [], True
        for key, raw in fetch(self._engine, revisions):
            if (number := int(key)) in self._known:
                self._words.remove(number)
                if self._meanings:
                    self._meanings.remove(number)
            if raw:
                text, tags = f"{raw.get('summary', '')}\n{raw['content']}".strip(), list(raw["tags"])
                self._known.add(number)
                self._words.add(number, text, tags)
                added.append((number, revisions[key], text, tags))
        if self._meanings:
            self._meanings.add(added)

    def search(self, query: str, most: int, tags: list[str]) -> list[int]:
        self.catch_up()
        if not self._meanings:
            return list(self._words.scores(query, most, tags))
        return self._meanings.rank(query, self._words.scores(query, max(most, _CANDIDATES), tags), most, tags)


def index_of(engine: Engine) -> Index:
    with _opening:
        if not (index := engine.server.kept.get((Index, engine.workspace))):
            index = engine.server.kept[Index, engine.workspace] = Index(engine, by_meaning=has_model())
        assert isinstance(index, Index)
        return index
