-- The workspace's hashes, read through a cache and written back in one command each.
--
-- A task is a field in several shared hashes rather than a hash of its own: that takes a third of
-- the memory, and lets one command read or write a whole batch. A missing value is `false`.
local tables = {}

local BYTES_A_UNIT = 1000
local MOST_FIELDS = 2000

local values, dirty
local redis_call = redis.call

function tables.open()
  values, dirty = {}, {}
end

local function cache(name)
  local found = values[name]
  if not found then
    found = {}
    values[name] = found
  end
  return found
end

-- The scratch hash reaches Redis only when its operation outlasts a call.
function tables.get(name, field)
  local known = values[name] or cache(name)
  local value = known[field]
  if value == nil then
    value = (name ~= 'scratch' or call.scratch_stored) and redis_call('HGET', call.prefix .. name, field) or false
    known[field] = value
    call.spent = call.spent + 0.25 + (value and #value / BYTES_A_UNIT or 0)
  end
  return value
end

-- A number in `meta`, which is 0 until it is first set.
function tables.counter(field)
  return tonumber(tables.get('meta', field) or 0)
end

-- Reads many fields in one command. Only for values that are known to be small.
function tables.preload(name, fields)
  if #fields < 2 then return end
  local known, missing, count = cache(name), {}, 0
  for i = 1, #fields do
    local field = fields[i]
    if known[field] == nil then
      known[field] = false
      count = count + 1
      missing[count] = field
    end
  end
  if name == 'scratch' and not call.scratch_stored then return end
  for first = 1, count, MOST_FIELDS do
    local last = math.min(count, first + MOST_FIELDS - 1)
    local found = redis.call('HMGET', call.prefix .. name, unpack(missing, first, last))
    for i = first, last do
      known[missing[i]] = found[i - first + 1]
    end
  end
  call.spent = call.spent + count * 0.1
end

function tables.set(name, field, value)
  local known, changed = values[name] or cache(name), dirty[name]
  if not changed then
    changed = {}
    dirty[name] = changed
  end
  known[field] = value
  if not changed[field] then
    changed[field] = true
    call.spent = call.spent + 0.2 + (value and #value / BYTES_A_UNIT or 0)
  end
end

-- Lets a read use a value that may not have been stored yet.
function tables.suppose(name, field, value)
  cache(name)[field] = value
end

function tables.forget(name)
  values[name], dirty[name] = nil, nil
end

function tables.has_changes()
  return next(dirty) ~= nil
end

function tables.flush()
  local batch = call.batch
  for name, changed in pairs(dirty) do
    local key, known = call.prefix .. name, values[name]
    for field in pairs(changed) do
      local value = known[field]
      if value then batch('HSET', key, field, value) else batch('HDEL', key, field) end
    end
  end
end

return tables
