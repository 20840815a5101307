"""A workspace's memories, for code that blocks."""

from taskloom_core.memory.operations import MemoryOperations
from taskloom_core.memory.records import fetch, memory_number
from taskloom_core.model.memories import Memory, Metadata
from taskloom_core.store.engine import Engine, blocking

__all__ = ["Memories", "Memory", "Metadata", "fetch", "memory_number"]


class Memories:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.operations = engine, MemoryOperations(engine.store)

    add = blocking(MemoryOperations.add)
    update = blocking(MemoryOperations.update)
    delete = blocking(MemoryOperations.delete)
    get = blocking(MemoryOperations.get)
    existing = blocking(MemoryOperations.existing)
    links = blocking(MemoryOperations.links)
    count = blocking(MemoryOperations.count)
    page = blocking(MemoryOperations.page)
    build_index = blocking(MemoryOperations.build_index)
    best_matches = blocking(MemoryOperations.best_matches)
    search = blocking(MemoryOperations.search)
