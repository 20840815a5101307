-- The context of one call: its clock, its budget of work, and its writes.
--
-- Redis does not roll a script back, so nothing is written until `call.flush`. A refusal raised
-- before then leaves the store as it was.
local call = {}

local FORMAT = 2 -- format 1 is a part of it, so a workspace moves up with its first write
-- A unit is about one task read or written. Valkey's clock stands still in a script, so we count.
local BUDGET = 1500
local MOST_ARGUMENTS = 4000 -- `unpack` fails near 8,000. Even, so that pairs stay together.
local REMOVALS = { DEL = true, HDEL = true, SREM = true, ZREM = true }

local commands, batches, removals, additions, direct
local redis_call, format = redis.call, string.format

function call.refuse(kind, message)
  error({ refusal = kind, message = message }, 0)
end

function call.discard()
  commands, batches, removals, additions, direct = nil, nil, nil, nil, false
end

-- `space` names a private space within the workspace, or is ''.
function call.open(workspace, space)
  if workspace ~= call.workspace or space ~= call.space then
    call.prefix, call.workspace_prefix = 'taskloom:' .. workspace .. space .. ':', 'taskloom:' .. workspace .. ':'
    call.workspace, call.space = workspace, space
  end
  local prefix = call.prefix
  local meta = redis.call('HMGET', prefix .. 'meta', 'format', 'skew', 'budget', 'operation', 'limits', 'aside',
    'rq_prefix', 'latest', 'overfull')
  local time = redis.call('TIME')
  call.now = time[1] * 1000 + math.floor(time[2] / 1000) + (tonumber(meta[2]) or 0)
  call.clock = format('%d', call.now)
  call.budget, call.spent = tonumber(meta[3]) or BUDGET, 0
  call.format, call.suspended, call.aside = tonumber(meta[1]), meta[4], meta[6]
  -- The format stays while an operation is suspended, or the older library that began it could not finish it.
  call.versioned = call.format == FORMAT or call.suspended
  call.rq_prefix, call.latest, call.overfull = meta[7], tonumber(meta[8]) or 0, meta[9]
  call.limits = meta[5] and cjson.decode(meta[5]) or {}
  if (call.format or 0) > FORMAT then
    call.refuse('store', 'Workspace "' .. workspace .. '" is stored in format ' .. meta[1]
      .. ', and this Taskloom reads up to format ' .. FORMAT .. '. Upgrade Taskloom.')
  end
end

-- Formatting a number is slow, and most are small.
local SMALL = {}
for number = 0, 255 do
  SMALL[number] = format('%d', number)
end

function call.digits(number)
  return SMALL[number] or format('%d', number)
end

-- Queues one command. These run in order, after the batches.
function call.write(...)
  if direct then return redis_call(...) end
  commands = commands or {}
  commands[#commands + 1] = { ... }
end

-- Adds one or two arguments to the single `command key ...` of this call. Removals run first.
-- DEL takes no key of its own: pass ''.
function call.batch(command, key, first, second)
  if direct then
    if second then return redis_call(command, key, first, second) end
    if key == '' then return redis_call(command, first) end
    return redis_call(command, key, first)
  elseif not batches then
    batches, removals, additions = {}, {}, {}
  end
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

local function send(queued)
  for i = 1, queued and #queued or 0 do
    redis_call(unpack(queued[i]))
  end
end

function call.flush()
  send(removals)
  send(additions)
  send(commands)
  call.discard()
end

-- Once nothing can be refused, a few writes are cheaper made at once than gathered.
function call.write_directly()
  call.flush()
  direct = true
end

function call.record_format()
  call.write('HSET', call.prefix .. 'meta', 'format', FORMAT)
  if call.space == '' then call.write('HSETNX', call.prefix .. 'meta', 'rq_prefix', OWN_RQ_PREFIX) end
  call.write('SADD', 'taskloom-workspaces', call.workspace)
end

function call.has_writes()
  return commands or batches
end

return call
