"""Search by meaning, with the `semantic` extra. Vectors are kept in Redis, so each is computed once."""

import base64
import logging
import threading
from functools import cache
from typing import Any

import numpy as np
import platformdirs
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from numpy.typing import NDArray

from taskloom_core.model.errors import TaskloomError
from taskloom_core.store.engine import Engine

log = logging.getLogger("taskloom.memory")

MODEL = "Xenova/all-MiniLM-L6-v2"
_SIZE = 384
_EMBEDDED_CHARACTERS = 2_000  # the model reads no further
_WORDS_WEIGHT = 0.5  # of the best BM25 score, beside a cosine
_UNRELATED = 0.2  # a lower cosine is no match by itself
_WHILE_WAITING = 1_000  # more than this are embedded in the background, and found by their words until then
_A_BATCH = 32


@cache
def model() -> TextEmbedding:
    TextEmbedding.add_custom_model(
        MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), _SIZE, "onnx/model_quantized.onnx"
    )
    return TextEmbedding(MODEL, cache_dir=str(platformdirs.user_cache_path("taskloom", appauthor=False)), threads=1)


def pack(vector: NDArray[Any]) -> bytes:
    return base64.b64encode(vector.astype(np.float16).tobytes())


class Meanings:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._model, self._lock = engine, model(), threading.Lock()
        self._rows: dict[int, int] = {}
        self._numbers: list[int] = []
        self._vectors: NDArray[np.float32] = np.zeros((256, _SIZE), np.float32)
        self._tagged: dict[str, set[int]] = {}
        self._tags: dict[int, list[str]] = {}
        self._waiting: dict[int, tuple[str, str]] = {}
        self._background: threading.Thread | None = None

    def remove(self, number: int) -> None:
        with self._lock:
            self._waiting.pop(number, None)
            if (row := self._rows.get(number)) is not None:
                self._vectors[row] = 0
                for tag in self._tags.pop(row, ()):
                    self._tagged[tag].discard(row)

    def add(self, memories: list[tuple[int, str, str, list[str]]]) -> None:
        """Each is its number, revision, text and tags."""
        redis: Any = self._engine.redis
        numbers = [memory[0] for memory in memories]
        stored = (
            self._engine.persist(lambda: redis.hmget(self._engine.prefix + "memory_vectors", numbers))
            if numbers
            else []
        )
        with self._lock:
            for (number, revision, text, tags), vector in zip(memories, stored, strict=True):
                if (row := self._rows.setdefault(number, len(self._numbers))) == len(self._numbers):
                    self._numbers.append(number)
                if row == len(self._vectors):
                    self._vectors = np.concatenate([self._vectors, np.zeros((row // 2, _SIZE), np.float32)])
                self._tags[row] = tags
                for tag in tags:
                    self._tagged.setdefault(tag, set()).add(row)
                if vector:
                    self._vectors[row] = np.frombuffer(base64.b64decode(vector), np.float16)
                else:
                    self._waiting[number] = revision, text[:_EMBEDDED_CHARACTERS]

    def commit(self) -> None:
        """Embed what is waiting: all of it now, or the newest now and the rest in the background."""
        if len(self._waiting) <= _WHILE_WAITING:
            return self._embed_all()
        self._embed_newest()
        if not (self._background and self._background.is_alive()):
            self._background = threading.Thread(target=self._embed_all, name="embedding", daemon=True)
            self._background.start()
        return None

    def _embed_all(self) -> None:
        while self._waiting:
            self._embed_newest()

    def _embed_newest(self) -> None:
        with self._lock:
            batch = dict(item for item, _ in zip(reversed(self._waiting.items()), range(_A_BATCH), strict=False))
        vectors, stored = list(self._model.embed([text for _, text in batch.values()], batch_size=1)), []
        with self._lock:
            for (number, entry), vector in zip(batch.items(), vectors, strict=True):
                if self._waiting.get(number) is entry:
                    del self._waiting[number]
                    self._vectors[self._rows[number]] = vector.astype(np.float16)
                    stored.append((str(number), entry[0], pack(vector)))
        try:
            self._engine.write("embed", {"vectors": stored})
        except TaskloomError as error:
            log.debug("Could not keep vectors: %s", error)

    def rank(self, query: str, word_scores: dict[int, float], most: int, tags: list[str]) -> list[int]:
        [asked] = self._model.embed([query])
        with self._lock:
            cosines = self._vectors[: len(self._numbers)] @ asked.astype(np.float32)
            scores = np.where(cosines >= _UNRELATED, cosines, -np.inf)
            if tags:
                allowed = np.zeros(len(scores), bool)
                allowed[list(set.intersection(*(self._tagged.get(tag, set()) for tag in tags)))] = True
                scores[~allowed] = -np.inf
            best = max(word_scores.values(), default=1)
            for number, score in word_scores.items():
                scores[self._rows[number]] = cosines[self._rows[number]] + _WORDS_WEIGHT * score / best
            top = np.argpartition(-scores, most)[:most] if most < len(scores) else np.arange(len(scores))
            return [self._numbers[row] for row in top[np.argsort(-scores[top])] if scores[row] > -np.inf]
