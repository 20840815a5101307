"""All of a server's keys in one round trip. The invariant checker's own fifty would be most of a step's time."""

import copy

from pydantic_core import from_json

from taskloom import Orchestrator
from taskloom_core.admin.raw_keys import Record

# Of the many requests and tickets, the checker reads only the names.
_READ_ALL = """
local found, requests = {}, {}
local reads = {
  hash = { 'HGETALL' }, set = { 'SMEMBERS' }, zset = { 'ZRANGE', 0, -1, 'WITHSCORES' }, list = { 'LRANGE', 0, -1 },
}
for _, key in ipairs(redis.call('KEYS', '*')) do
  if string.find(key, ':request:', 1, true) then
    requests[#requests + 1] = key
  else
    local read = not string.find(key, ':job:', 1, true) and reads[redis.call('TYPE', key).ok]
    local value = read and redis.call(read[1], key, unpack(read, 2)) or false
    if read == reads.set then table.sort(value) end
    if read == reads.hash then
      local flat = value
      value = {}
      for i = 1, #flat, 2 do value[flat[i]] = flat[i + 1] end
    end
    found[key] = value
  end
end
return cjson.encode({ found, requests })
"""


class Still:
    """Answers the checker's reads as the server would have when it was taken."""

    def __init__(self, tasks):
        self._live = tasks
        self._values, self._requests = from_json(tasks.engine.redis.eval(_READ_ALL, 0))

    def library(self):
        engine = copy.copy(self._live.engine)
        engine.redis = self
        return Orchestrator(engine, self._live.user)

    def records(self):
        pairs = self._pairs(self._live.engine.prefix + "tasks")
        return {f"t{number}": Record(number, *from_json(text)) for number, text in pairs}

    def dependencies(self):
        """Each list starts with its number of full pages, and none here is long enough to fill one."""
        pairs = self._pairs(self._live.engine.prefix + "dependencies")
        return {f"t{number}": {f"t{need}" for need in text.split()[1:]} for number, text in pairs}

    def texts(self, name):
        return {f"t{number}": text for number, text in self._pairs(self._live.engine.prefix + name)}

    def notes(self, task_id):
        stored = self._values.get(f"{self._live.engine.prefix}notes:{task_id[1:]}", ())
        return tuple(from_json(note)["text"] for note in stored)

    def content(self):
        """All but the engine's bookkeeping, which even a refused call may touch."""
        return {key: value for key, value in self._values.items() if not key.endswith(":meta")}

    def _pairs(self, key):
        value = self._values.get(key, {})
        return value.items() if isinstance(value, dict) else zip(value[::2], value[1::2], strict=True)

    def scan_iter(self, match, count=None):
        start = match.removesuffix("*")
        return [key.encode() for key in (*self._values, *self._requests) if key.startswith(start)]

    def hscan_iter(self, key, count=None):
        return [(field.encode(), value.encode()) for field, value in self._pairs(key)]

    def zscan_iter(self, key, count=None):
        return [(member.encode(), float(score)) for member, score in self._pairs(key)]

    def smembers(self, key):
        return {member.encode() for member in self._values.get(key, ())}

    def llen(self, key):
        return len(self._values.get(key, ()))

    def lrange(self, key, first, last):
        return [item.encode() for item in self._values.get(key, ())[first : last + 1]]

    def __getattr__(self, name):
        return getattr(self._live.engine.redis, name)
