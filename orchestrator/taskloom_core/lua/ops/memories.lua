-- A workspace's memories. Each is [created, updated, tags] in `memories`, and opaque text beside that.
--
-- `memory_log` has each memory's latest revision, deleted ones too, so that any process can bring its search index up
-- to date.
local budget = require('runtime.budget')
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local direct = require('runtime.direct')
local event_stream = require('runtime.event_stream')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local results = require('reads.results')
local writes = require('runtime.writes')

---@alias Memory [integer, integer, string[]]

local memories = { operations = {}, reads = {} }

local TEXTS = { content = 'memory_content', summary = 'memory_summary' }

---@param tag? string
---@return string
local function order_key(tag) return tag and keys.of('memory_tag', tag) or keys.named.memory_order end

---@param id string
---@return Memory|false
local function find(id)
  local stored = hashes.get('memories', id)
  return stored and cjson.decode(stored)
end

---@param id string
---@return Memory
local function get(id)
  local record = find(id)
  if not record then call.refuse('not_found', 'There is no memory m' .. id .. ' in this workspace.') end
  return record --[[@as Memory]]
end

---@param id string
---@return table|false
local function view(id)
  local record = find(id)
  if not record then return false end
  return {
    id = id,
    created_at = record[1],
    updated_at = record[2],
    tags = record[3],
    content = hashes.get(TEXTS.content, id),
    summary = hashes.get(TEXTS.summary, id) or nil,
  }
end

---@param id string
---@param before? Memory
---@param record Memory|false
local function write(id, before, record)
  for _, tag in ipairs(before and before[3] or {}) do
    writes.batch('ZREM', order_key(tag), id)
  end
  for _, tag in ipairs(record and record[3] or {}) do
    writes.batch('ZADD', order_key(tag), id, id)
  end
  if record then
    writes.batch('ZADD', order_key(), id, id)
  else
    writes.batch('ZREM', order_key(), id)
  end
  hashes.set('memories', id, record and cjson.encode(record))
  hashes.set('memory_vectors', id, false)
  -- From the clock, so that revisions still rise after a failover has lost some.
  local revision = numbers.text(math.max(call.now * 1000, hashes.counter('memory_revision') + 1))
  hashes.set('meta', 'memory_revision', revision)
  writes.batch('ZADD', keys.named.memory_log, revision, id)
  continuations.run.changed = true
end

---@param memory table
---@return string id
local function add(memory)
  local known = memory.origin and hashes.get('origins', memory.origin)
  if known and find(known) then return known end
  local id = numbers.text(math.max(memory.number or 0, hashes.counter('last_memory') + 1))
  hashes.set('meta', 'last_memory', id)
  write(id, nil, { memory.created or call.now, memory.updated or call.now, memory.tags or {} })
  hashes.set(TEXTS.content, id, memory.content)
  if memory.summary then hashes.set(TEXTS.summary, id, memory.summary) end
  if memory.origin then
    hashes.set('origins', memory.origin, id)
    hashes.set('memory_origin', id, memory.origin)
  end
  return id
end

---@param memory table
---@return string id
local function revise(memory)
  local before = get(memory.id)
  write(memory.id, before, { before[1], call.now, memory.tags or before[3] })
  for name, hash in pairs(TEXTS) do
    if memory[name] then hashes.set(hash, memory.id, memory[name]) end
  end
  return memory.id
end

---@type Phase
local function remember(args, outcome)
  outcome.ids = {}
  for i, memory in ipairs(args.memories) do
    outcome.ids[i] = memory.id and revise(memory) or add(memory)
  end
  if (args.last_id or 0) > hashes.counter('last_memory') then
    hashes.set('meta', 'last_memory', numbers.text(args.last_id))
  end
  args.memories = nil
  event_stream.announce('memories')
end

---In: memories, each with an id to change it, or without to add it; last_id, below which no new id may be.
---Out: their ids, and with `show` the first memory.
---@type Operation
memories.operations.remember = {
  phases = { remember },
  reply = function(outcome, args) return { ids = outcome.ids, memory = args.show and view(outcome.ids[1]) or nil } end,
}

---@type Phase
local function forget(args)
  write(args.id, get(args.id), false)
  local origin = hashes.get('memory_origin', args.id)
  if origin then hashes.set('origins', origin, false) end
  for _, hash in ipairs({ TEXTS.content, TEXTS.summary, 'memory_origin' }) do
    hashes.set(hash, args.id, false)
  end
  event_stream.announce('memories')
end

---In: id.
---@type Operation
memories.operations.forget = { phases = { forget } }

---@type Phase
local function embed(args)
  for _, vector in ipairs(args.vectors) do
    local revision = direct.call('ZSCORE', keys.named.memory_log, vector[1])
    if tonumber(revision or 0) == tonumber(vector[2]) then hashes.set('memory_vectors', vector[1], vector[3]) end
  end
end

---In: vectors as {id, revision, text}. Keeps those whose memory has not changed since.
---@type Operation
memories.operations.embed = { is_concurrent = true, phases = { embed } }

---In: ids. Out: as many as the budget allows; false for one that is gone.
function memories.reads.memories(args)
  local found = {}
  for i, id in ipairs(args.ids) do
    if i > 1 and budget.is_spent(1000) then break end
    found[i] = view(id)
  end
  return found
end

---As `memories`, with each one's content ended at the first whole character past `most` bytes.
function memories.reads.memory_beginnings(args)
  local found = memories.reads.memories(args)
  for _, memory in ipairs(found) do
    if memory then memory.content = string.sub(memory.content, 1, results.boundary(memory.content, args.most + 1)) end
  end
  return found
end

---In: limit, and any of tag, before. Out: ids, newest first, and how many there are in all.
function memories.reads.memory_ids(args)
  local key, from = order_key(args.tag), args.before and '(' .. args.before or '+inf'
  local ids = direct.call('ZREVRANGEBYSCORE', key, from, '-inf', 'LIMIT', 0, args.limit)
  return { ids = ids, count = direct.call('ZCARD', key), last_id = hashes.counter('last_memory') }
end

---In: after (a revision), limit. Out: id, revision, id, revision, ...
function memories.reads.memory_log(args)
  return direct.call(
    'ZRANGEBYSCORE',
    keys.named.memory_log,
    '(' .. args.after,
    '+inf',
    'WITHSCORES',
    'LIMIT',
    0,
    args.limit
  )
end

return memories
