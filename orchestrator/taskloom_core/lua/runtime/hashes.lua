-- The workspace's hashes, read through a cache and written back in one command each.
--
-- A task is a field in several shared hashes rather than a hash of its own. That takes a third of the memory, and lets
-- one command read or write a whole batch. A missing value is `false`.
local budget = require('runtime.budget')
local keys = require('runtime.keys')
local writes = require('runtime.writes')

---@alias Value string|false

local hashes = {
  ---The key from which `scratch` is read. That hash reaches Redis only when its operation outlasts a call.
  ---@type string|false
  scratch_source = false,
}

local MOST_FIELDS, BYTES_A_UNIT = 2000, budget.BYTES_A_UNIT
local key, redis_call = keys.named, redis.call

---@type table<string, table<string, Value>>
local values = {}
---@type table<string, table<string, true>>?
local dirty
---Fields and values, in turn, for hashes that the call has written and not read, and so needs no cache of.
---@type table<string, string[]>?
local unread

function hashes.open()
  values, dirty, unread = {}, nil, nil
end

---@param name string
---@return table<string, true>
local function changes_of(name)
  dirty = dirty or {}
  dirty[name] = dirty[name] or {}
  return dirty[name]
end

---@param name string
---@return table<string, Value>
local function start_cache(name)
  local known, written = {}, unread and unread[name]
  values[name] = known
  if unread and written then
    local changed = changes_of(name)
    for i = 1, #written, 2 do
      known[written[i]], changed[written[i]] = written[i + 1], true
    end
    unread[name] = nil
  end
  return known
end

---@param name string
---@param field string
---@return Value
function hashes.get(name, field)
  local known = values[name] or start_cache(name)
  local value = known[field]
  if value == nil then
    local source = name ~= 'scratch' and key[name] or hashes.scratch_source
    value = source and redis_call('HGET', source, field)
    known[field] = value
    budget.spent = budget.spent + (value and 0.25 + #value / BYTES_A_UNIT or 0.25)
  end
  return value
end

---As `get`, for a value that the call is unlikely to ask for again. It spares the plain path the making of a cache.
---@param name string
---@param field string
---@return Value
function hashes.peek(name, field)
  if values[name] or unread and unread[name] then return hashes.get(name, field) end
  local value = redis_call('HGET', key[name], field)
  budget.spent = budget.spent + (value and 0.25 + #value / BYTES_A_UNIT or 0.25)
  return value
end

---A value that the caller knows to be there, and to be JSON of ours.
---@param name string
---@param field string
---@return any
function hashes.decode(name, field)
  return cjson.decode(hashes.get(name, field) or error('there is no ' .. field .. ' in ' .. name))
end

---A number in `meta`, which is 0 until it is first set.
---@param field string
---@return integer
function hashes.counter(field) return (hashes.get('meta', field) or 0) + 0 end

---Reads many fields in one command. Only for values that are known to be small.
---@param name string
---@param fields string[]
function hashes.preload(name, fields)
  if #fields < 2 then return end
  local known, missing, count = values[name] or start_cache(name), {}, 0
  for i = 1, #fields do
    local field = fields[i]
    if known[field] == nil then
      count = count + 1
      known[field], missing[count] = false, field
    end
  end
  for first = 1, count, MOST_FIELDS do
    local last = math.min(count, first + MOST_FIELDS - 1)
    local found = redis_call('HMGET', key[name], unpack(missing, first, last))
    for i = first, last do
      known[missing[i]] = found[i - first + 1]
    end
  end
  budget.spent = budget.spent + count * 0.1
end

---@param name string
---@param field string
---@param value Value
function hashes.set(name, field, value)
  local known = values[name]
  if value and not known then
    unread = unread or {}
    local written = unread[name]
    if written then
      local size = #written
      written[size + 1], written[size + 2] = field, value
    else
      unread[name] = { field, value }
    end
  else
    known = known or start_cache(name)
    local changed = dirty and dirty[name] or changes_of(name)
    known[field] = value
    if changed[field] then return end
    changed[field] = true
  end
  budget.spent = budget.spent + (value and 0.2 + #value / BYTES_A_UNIT or 0.2)
end

---As `set` to false, without making a cache of a hash that the call has not used.
---@param name string
---@param field string
function hashes.delete(name, field)
  if values[name] or unread and unread[name] then
    hashes.set(name, field, false)
  else
    writes.batch('HDEL', key[name], field)
  end
end

---Lets a read use a value that may not have been stored yet.
---@param name string
---@param field string
---@param value string
function hashes.suppose(name, field, value)
  local known = values[name] or start_cache(name)
  known[field] = value
end

---Drops what the call has read from a hash or written to it.
---@param name string
function hashes.forget(name)
  values[name] = nil
  if dirty then dirty[name] = nil end
  if unread then unread[name] = nil end
end

---@return boolean
function hashes.has_changes() return dirty and next(dirty) ~= nil or unread and next(unread) ~= nil or false end

---@param name string
---@param changed table<string, true>
local function flush_changes(name, changed)
  local known, kept, removed, size = values[name], {}, nil, 0
  for field in pairs(changed) do
    local value = known[field]
    if value then
      kept[size + 1], kept[size + 2], size = field, value, size + 2
    else
      removed = removed or {}
      removed[#removed + 1] = field
    end
  end
  writes.send('HSET', key[name], kept, size)
  if removed then writes.send('HDEL', key[name], removed, #removed) end
end

function hashes.flush()
  if unread then
    for name, written in pairs(unread) do
      writes.send('HSET', key[name], written, #written)
    end
  end
  if dirty then
    for name, changed in pairs(dirty) do
      flush_changes(name, changed)
    end
  end
  dirty, unread = nil, nil
end

return hashes
