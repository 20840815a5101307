-- The context of one call: its clock, its budget of work, and its writes.
--
-- Redis does not roll a script back, so nothing is written until `call.flush`. A refusal raised
-- before then leaves the store as it was.
local call = {}

local FORMAT = 1
-- A unit is about one task read or written. Valkey's clock stands still in a script, so we count.
local BUDGET = 1500
local MOST_ARGUMENTS = 4000 -- `unpack` fails near 8,000. Even, so that pairs stay together.
local REMOVALS = { DEL = true, HDEL = true, SREM = true, ZREM = true }

local commands, batches, removals, additions

function call.refuse(kind, message)
  error({ refusal = kind, message = message }, 0)
end

function call.discard()
  commands, batches, removals, additions = {}, {}, {}, {}
end

-- `space` names a private space within the workspace, or is ''.
function call.open(workspace, space)
  local prefix = 'taskloom:' .. workspace .. space .. ':'
  local meta = redis.call('HMGET', prefix .. 'meta', 'format', 'skew', 'budget', 'operation', 'limits')
  local time = redis.call('TIME')
  call.prefix, call.workspace, call.space, call.workspace_prefix = prefix, workspace, space, 'taskloom:' .. workspace .. ':'
  call.now = time[1] * 1000 + math.floor(time[2] / 1000) + (tonumber(meta[2]) or 0)
  call.budget, call.spent = tonumber(meta[3]) or BUDGET, 0
  call.versioned, call.suspended = meta[1], meta[4]
  call.limits = meta[5] and cjson.decode(meta[5]) or {}
  call.discard()
  if meta[1] and tonumber(meta[1]) > FORMAT then
    call.refuse('store', 'Workspace "' .. workspace .. '" is stored in format ' .. meta[1]
      .. ', and this Taskloom reads up to format ' .. FORMAT .. '. Upgrade Taskloom.')
  end
end

function call.digits(number)
  return string.format('%d', number)
end

-- Queues one command. These run in order, after the batches.
function call.write(...)
  commands[#commands + 1] = { ... }
end

-- Adds one or two arguments to the single `command key ...` of this call. Removals run first.
-- DEL takes no key of its own: pass ''.
function call.batch(command, key, first, second)
  local by_key = batches[command]
  if not by_key then
    by_key = {}
    batches[command] = by_key
  end
  local batch = by_key[key]
  if not batch or #batch >= MOST_ARGUMENTS then
    batch = key == '' and { command } or { command, key }
    by_key[key] = batch
    local phase = REMOVALS[command] and removals or additions
    phase[#phase + 1] = batch
  end
  local size = #batch
  batch[size + 1] = first
  batch[size + 2] = second
end

-- Tells workers something at once. They also find it out by asking, so a lost message is harmless.
function call.ring(message)
  call.write('PUBLISH', call.prefix .. 'bell', message)
end

function call.has_writes()
  return #removals + #additions + #commands > 0
end

function call.flush()
  if not call.versioned and call.has_writes() then
    redis.call('HSET', call.prefix .. 'meta', 'format', FORMAT)
    redis.call('SADD', 'taskloom-workspaces', call.workspace)
    call.versioned = true
  end
  for _, phase in ipairs({ removals, additions, commands }) do
    for i = 1, #phase do
      redis.call(unpack(phase[i]))
    end
  end
  call.discard()
end

return call
