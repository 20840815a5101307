-- A workspace's memories. Each is [created, updated, tags] in `memories`, and opaque text beside that.
--
-- `memory_log` has each memory's latest revision, deleted ones too, so that any process can bring its
-- search index up to date.

local TEXTS = { content = 'memory_content', summary = 'memory_summary' }

local function order_key(tag)
  return call.prefix .. (tag and 'memory_tag:' .. tag or 'memory_order')
end

local function find(id)
  local stored = tables.get('memories', id)
  return stored and cjson.decode(stored)
end

local function get(id)
  return find(id) or call.refuse('not_found', 'There is no memory m' .. id .. ' in this workspace.')
end

local function view(id)
  local record = find(id)
  call.spent = call.spent + 1
  return record and {
    id = id, created_at = record[1], updated_at = record[2], tags = record[3],
    content = tables.get(TEXTS.content, id), summary = tables.get(TEXTS.summary, id) or nil,
  }
end

local function write(id, before, record)
  for _, tag in ipairs(before and before[3] or {}) do
    call.batch('ZREM', order_key(tag), id)
  end
  for _, tag in ipairs(record and record[3] or {}) do
    call.batch('ZADD', order_key(tag), id, id)
  end
  if record then call.batch('ZADD', order_key(), id, id) else call.batch('ZREM', order_key(), id) end
  tables.set('memories', id, record and cjson.encode(record))
  tables.set('memory_vectors', id, false)
  -- From the clock, so that revisions still rise after a failover has lost some.
  local revision = call.digits(math.max(call.now * 1000, tables.counter('memory_revision') + 1))
  tables.set('meta', 'memory_revision', revision)
  call.batch('ZADD', call.prefix .. 'memory_log', revision, id)
  steps.operation.changed = true
end

local function add(memory)
  local known = memory.origin and tables.get('origins', memory.origin)
  if known and find(known) then return known end
  local id = call.digits(math.max(memory.number or 0, tables.counter('last_memory') + 1))
  tables.set('meta', 'last_memory', id)
  write(id, nil, { memory.created or call.now, memory.updated or call.now, memory.tags or {} })
  tables.set(TEXTS.content, id, memory.content)
  if memory.summary then tables.set(TEXTS.summary, id, memory.summary) end
  if memory.origin then
    tables.set('origins', memory.origin, id)
    tables.set('memory_origin', id, memory.origin)
  end
  return id
end

local function revise(memory)
  local before = get(memory.id)
  write(memory.id, before, { before[1], call.now, memory.tags or before[3] })
  for name, hash in pairs(TEXTS) do
    if memory[name] then tables.set(hash, memory.id, memory[name]) end
  end
  return memory.id
end

-- In: memories, each with an id to change it, or without to add it; last_id, below which no new id may be.
-- Out: their ids, and with `show` the first memory.
steps.operations.remember = {
  phases = { function(args, outcome)
    outcome.ids = views.map(args.memories, function(memory) return memory.id and revise(memory) or add(memory) end)
    if (args.last_id or 0) > tables.counter('last_memory') then
      tables.set('meta', 'last_memory', call.digits(args.last_id))
    end
    args.memories = nil
    events.announce('memories')
  end },
  reply = function(outcome, args) return { ids = outcome.ids, memory = args.show and view(outcome.ids[1]) or nil } end,
}

steps.operations.forget = {
  phases = { function(args)
    write(args.id, get(args.id), false)
    local origin = tables.get('memory_origin', args.id)
    if origin then tables.set('origins', origin, false) end
    for _, hash in ipairs({ TEXTS.content, TEXTS.summary, 'memory_origin' }) do
      tables.set(hash, args.id, false)
    end
    events.announce('memories')
  end },
}

-- In: ids. Out: as many as the budget allows; false for one that is gone.
function views.reads.memories(args)
  local found = {}
  for i, id in ipairs(args.ids) do
    if i > 1 and call.spent > call.budget + 1000 then break end
    found[i] = view(id)
  end
  return found
end

-- In: limit, and any of tag, before. Out: ids, newest first, and how many there are in all.
function views.reads.memory_ids(args)
  local key = order_key(args.tag)
  return {
    ids = redis.call('ZREVRANGEBYSCORE', key, args.before and '(' .. args.before or '+inf', '-inf', 'LIMIT', 0, args.limit),
    count = redis.call('ZCARD', key), last_id = tables.counter('last_memory'),
  }
end

-- In: after (a revision), limit. Out: id, revision, id, revision, ...
function views.reads.memory_log(args)
  return redis.call('ZRANGEBYSCORE', call.prefix .. 'memory_log', '(' .. args.after, '+inf', 'WITHSCORES', 'LIMIT', 0, args.limit)
end

-- In: vectors as {id, revision, text}. Keeps those whose memory has not changed since.
steps.operations.embed = {
  concurrent = true,
  phases = { function(args)
    for _, vector in ipairs(args.vectors) do
      if tonumber(redis.call('ZSCORE', call.prefix .. 'memory_log', vector[1]) or 0) == tonumber(vector[2]) then
        tables.set('memory_vectors', vector[1], vector[3])
      end
    end
  end },
}
