-- Writes a call's changes. Every index is derived here, from a record as it was and as it is.
local store = {}

local AT = records.AT
local FEW = 4

-- Forgets everything read or changed, but not written, in this call.
function store.open()
  call.discard()
  tables.open()
  records.open()
  tickets.open()
  attempts.open()
  events.open()
end

local function session_of(ticket, token)
  return (ticket == 'started' or ticket == 'stock') and string.match(token, '^[^.]+')
end

local function save_lane(task, stored)
  local lane = task.state ~= 'deleted' and lanes.of(task)
  local root = stored and stored[AT.root]
  if lane == task.lane and root == task.root then return end
  local member = lanes.member(task.root, task.id)
  if stored then call.batch('ZREM', lanes.key(task.lane), root == task.root and member or lanes.member(root, task.id)) end
  if lane then call.batch('ZADD', lanes.key(lane), '0', member) end
  task.lane = lane
end

local function save_claim(task, stored)
  local before, session = stored and session_of(stored[AT.ticket], stored[AT.token]), session_of(task.ticket, task.token)
  if before ~= session then
    if before then call.batch('SREM', call.prefix .. 'held:' .. before, task.id) end
    if session then call.batch('SADD', call.prefix .. 'held:' .. session, task.id) end
  end
  if before and not task.reported and (not session or stored[AT.token] ~= task.token) then
    call.ring('revoked ' .. stored[AT.token])
  end
end

local function save_timer(task)
  if task.due == 0 then return call.batch('ZREM', call.prefix .. 'timers', task.id) end
  call.batch('ZADD', call.prefix .. 'timers', call.digits(task.due), task.id)
  return task.state == 'scheduled' and task.due - call.now < 2000
end

local function save_due_date(task)
  if task.more.due_at and task.state ~= 'completed' and task.state ~= 'cancelled' and task.state ~= 'deleted' then
    call.batch('ZADD', call.prefix .. 'due', call.digits(task.more.due_at), task.id)
  else
    call.batch('ZREM', call.prefix .. 'due', task.id)
  end
end

function store.commit()
  local key, due_soon, changed = call.prefix .. 'tasks', false, records.changed()
  if not call.versioned and (#changed > 0 or call.has_writes() or tables.has_changes()) then call.record_format() end
  if #changed > 0 and #changed <= FEW and call.spent < 50 then call.write_directly() end
  for i = 1, #changed do
    local task = changed[i]
    local stored = task.stored
    if task.state == 'deleted' then call.batch('HDEL', key, task.id) else call.batch('HSET', key, task.id, records.encode(task)) end
    save_lane(task, stored)
    if task.due ~= (stored and stored[AT.due] or 0) then due_soon = save_timer(task) or due_soon end
    if task.more.due_at or task.had_due_date then save_due_date(task) end
    if task.serial > 0 then -- it has had a ticket
      save_claim(task, stored)
      tickets.save(task)
    end
    if task.announced or not stored or stored[AT.state] ~= task.state then events.add(task) end
  end
  if due_soon then call.ring('timer') end
  tickets.flush()
  attempts.flush()
  events.flush()
  tables.flush()
  call.flush()
end

return store
