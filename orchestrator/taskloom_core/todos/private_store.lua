-- Stores one change to a private space with its event, unless the space has changed since the caller read it.
--
-- In: a `PrivateChange` as JSON, and then the number and the text of each item to store.
-- Out: 1 if it is stored, or 0 if the caller must read again, because the space or the workspace's format has changed.

---@class PrivateChange
---@field workspace string
---@field space string the space's name, which is also the topic of its event
---@field format string the only format that the caller can write
---@field rq_prefix string for a workspace that has never been written to
---@field read_version string '' for a space that has never been written to
---@field header table<string, string> its `version` is new and random, so it also identifies this call
---@field needs_room boolean whether a full Redis must refuse it
---@field removed string[] the numbers of items

local REQUEST_LIFE = 600000
local KEPT_EVENTS = 1000

---@type PrivateChange
local change = cjson.decode(ARGV[1])
local prefix = 'taskloom:' .. change.workspace .. ':'
local meta, request = prefix .. 'meta', prefix .. 'private:request:' .. change.header.version
local header, items =
  prefix .. 'private:' .. change.space .. ':header', prefix .. 'private:' .. change.space .. ':items'

if redis.call('EXISTS', request) == 1 then return 1 end
local format, migrating = unpack(redis.call('HMGET', meta, 'format', 'migrating'))
if (format and format ~= change.format) or migrating or redis.call('EXISTS', prefix .. 'spaces') == 1 then return 0 end
if (redis.call('HGET', header, 'version') or '') ~= change.read_version then return 0 end

-- A full Redis judges a script by its first write: it refuses SET, but after DEL it allows the rest. The flag
-- allow-oom would say the same, but fakeredis can't read flags.
if not change.needs_room then redis.call('DEL', request) end
redis.call('SET', request, '1', 'PX', REQUEST_LIFE)
if not format then
  redis.call('HSET', meta, 'format', change.format)
  redis.call('HSETNX', meta, 'rq_prefix', change.rq_prefix)
  redis.call('SADD', 'taskloom-workspaces', change.workspace)
end
for _, number in ipairs(change.removed) do
  redis.call('HDEL', items, number)
end
for i = 2, #ARGV, 2 do
  redis.call('HSET', items, ARGV[i], ARGV[i + 1])
end
for field, value in pairs(change.header) do
  redis.call('HSET', header, field, value)
end
redis.call('SADD', prefix .. 'private:spaces', change.space)
redis.call('XADD', prefix .. 'events', 'MAXLEN', '~', KEPT_EVENTS, '*', 'tasks', '', 'groups', change.space)
return 1
