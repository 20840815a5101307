-- The call's writes. Redis does not roll a script back, so they wait here until the commit, and a refusal drops them.
local budget = require('runtime.budget')
local keys = require('runtime.keys')

local writes = {}

local MOST_ARGUMENTS = 4000 -- `unpack` fails near 8,000. Even, so that pairs stay together.
local REMOVALS = { DEL = true, HDEL = true, SREM = true, ZREM = true }
local redis_call, unpack = redis.call, unpack

---@class Batch
---@field command string
---@field key string
---@field [integer] string

---@type any[][]?, table<string, table<string, Batch>>?, Batch[], Batch[]
local commands, batches, removals, additions = nil, nil, {}, {}

function writes.discard()
  commands, batches = nil, nil
end

---@return boolean
function writes.any() return commands ~= nil or batches ~= nil end

---Queues one command. These run in order, after the batches.
---@param ... string|number
function writes.queue(...)
  commands = commands or {}
  commands[#commands + 1] = { ... }
  budget.spent = budget.spent + 0.5
end

---Adds one or two arguments to the single `command key ...` of this call. Removals run before additions.
---@param command string
---@param key string '' for DEL, whose arguments are all keys
---@param first string
---@param second? string
function writes.batch(command, key, first, second)
  if not batches then
    batches, removals, additions = {}, {}, {}
  end
  local by_key = batches[command] or {}
  local batch = by_key[key]
  if not batch then
    batch = { command = command, key = key }
    batches[command], by_key[key] = by_key, batch
    table.insert(REMOVALS[command] and removals or additions, batch)
  end
  local size = #batch
  batch[size + 1], batch[size + 2] = first, second
  budget.spent = budget.spent + 0.15
end

---Tells workers something at once. They also find it out by asking, so a lost message is harmless.
---@param message string
function writes.ring(message) writes.queue('PUBLISH', keys.named.bell, message) end

---Sends a command with any number of arguments now. Only the commit may call this.
---@param command string
---@param key string '' for DEL
---@param items string[]
---@param count integer
function writes.send(command, key, items, count)
  if count > 0 and count <= MOST_ARGUMENTS and key ~= '' then
    redis_call(command, key, unpack(items, 1, count))
    return
  end
  for first = 1, count, MOST_ARGUMENTS do
    local last = count - first < MOST_ARGUMENTS and count or first + MOST_ARGUMENTS - 1
    if key == '' then
      redis_call(command, unpack(items, first, last))
    else
      redis_call(command, key, unpack(items, first, last))
    end
  end
end

function writes.flush()
  if batches then
    for _, some in ipairs({ removals, additions }) do
      for _, batch in ipairs(some) do
        writes.send(batch.command, batch.key, batch, #batch)
      end
    end
  end
  if commands then
    for _, command in ipairs(commands) do
      redis_call(unpack(command))
    end
  end
  commands, batches = nil, nil
end

return writes
