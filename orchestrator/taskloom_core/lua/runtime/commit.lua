-- Writes a call's changes. Every index, ticket and event is derived here, from each record as it was and as it is.
local call = require('runtime.call')
local constants = require('constants')
local event_stream = require('runtime.event_stream')
local attempt_metrics = require('model.attempt_metrics')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local record_text = require('model.record_text')
local records = require('model.records')
local state_index = require('model.state_index')
local states = require('model.states')
local tickets = require('rq.tickets')
local writes = require('runtime.writes')

local commit = {}

local STATE, ROOT, TOKEN, DUE = record_text.AT.state, record_text.AT.root, record_text.AT.token, record_text.AT.due
local TICKET, SOON = record_text.AT.ticket, 2000
local key, redis_call, encode, lane_of, member_of =
  keys.named, redis.call, record_text.encode, state_index.lane_of, state_index.member

---What follows a task's id in an event.
local SUFFIX = {}
for state in pairs(states.all) do
  SUFFIX[state] = ':' .. state .. ' '
end

---Forgets everything that the call has read or changed, but not written.
function commit.open()
  writes.discard()
  hashes.open()
  records.open()
  tickets.open()
  attempt_metrics.open()
  event_stream.open()
end

---@param task Task
local function index_times(task)
  local stored = task.stored
  if task.due == 0 and stored and stored[DUE] ~= 0 then
    writes.batch('ZREM', key.timers, task.id)
  elseif task.due ~= (stored and stored[DUE] or 0) then
    writes.batch('ZADD', key.timers, numbers.text(task.due), task.id)
  end
  local due_at = not states.is_closed[task.state] and task.extra.due_at
  if due_at then
    writes.batch('ZADD', key.due, numbers.text(due_at), task.id)
  elseif task.extra.due_at or task.had_due_date then
    writes.batch('ZREM', key.due, task.id)
  end
end

---@param changed Task[]
local function index_states(changed)
  local left, joined = {}, {}
  for i = 1, #changed do
    local task = changed[i]
    local stored, before, lane = task.stored, task.lane, not task.only_counts_changed and lane_of(task)
    if not task.only_counts_changed and (lane ~= before or stored and stored[ROOT] ~= task.root) then
      local member = member_of(task.root, task.id)
      if stored and before then
        local members, old = left[before], stored[ROOT] == task.root and member or member_of(stored[ROOT], task.id)
        if members then
          members[#members + 1] = old
        else
          left[before] = { old }
        end
      end
      local members = joined[lane]
      if members then
        local size = #members
        members[size + 1], members[size + 2] = '0', member
      elseif lane then
        joined[lane] = { '0', member }
      end
      task.lane = lane
    end
  end
  for lane, members in pairs(left) do
    writes.send('ZREM', state_index.key(lane), members, #members)
  end
  for lane, members in pairs(joined) do
    -- Redis searches a small set from its start, so it is quickest to add the highest member first.
    for i = 2, lane == 'running' and #members / 2 or 0, 2 do
      members[i], members[#members + 2 - i] = members[#members + 2 - i], members[i]
    end
    writes.send('ZADD', state_index.key(lane), members, #members)
  end
end

---@param changed Task[]
local function save_records(changed)
  local kept, size, is_due_soon = {}, 0, false
  for i = 1, #changed do
    local task = changed[i]
    local stored = task.stored
    if task.state == 'deleted' then
      writes.batch('HDEL', key.tasks, task.id)
    else
      kept[size + 1], kept[size + 2], size = task.id, encode(task), size + 2
    end
    if task.due ~= (stored and stored[DUE] or 0) then
      is_due_soon = is_due_soon or task.state == 'scheduled' and task.due - call.now < SOON
      index_times(task)
    elseif task.extra.due_at or task.had_due_date then
      index_times(task)
    end
    if task.serial > 0 then
      if
        stored
        and not task.reported
        and tickets.IS_RUNNING[stored[TICKET]]
        and (stored[TOKEN] ~= task.token or not tickets.IS_RUNNING[task.ticket])
      then
        writes.ring('revoked ' .. stored[TOKEN])
      end
      tickets.save(task)
    end
  end
  if is_due_soon then writes.ring('timer') end
  writes.send('HSET', key.tasks, kept, size)
end

---@param changed Task[]
local function announce(changed)
  local parts, size, is_offered = {}, 0, false
  -- Nearly every call is about one group, and so makes no list of them.
  local roots, last_root, seen, others = '', nil, nil, nil
  for i = 1, #changed do
    local task = changed[i]
    local state, stored = task.state, task.stored
    if task.announced or not stored or stored[STATE] ~= state then
      parts[size + 1], parts[size + 2], size = task.id, SUFFIX[state], size + 2
      is_offered = is_offered or state == 'ready' and task.handler == ''
      if not last_root then
        roots, last_root = task.root, task.root
      elseif task.root ~= last_root then
        last_root, seen = task.root, seen or { [roots] = true }
        if not seen[last_root] then
          others = others or { roots }
          others[#others + 1], seen[last_root] = last_root, true
        end
      end
    end
  end
  event_stream.write(table.concat(parts), others and table.concat(others, ' ') or roots, is_offered)
end

local function register_workspace()
  redis_call('HSET', key.meta, 'format', call.FORMAT)
  redis_call('HSETNX', key.meta, 'rq_prefix', constants.RQ_PREFIX)
  redis_call('SADD', keys.WORKSPACES, call.workspace)
end

function commit.write()
  local changed = records.changed()
  if not call.format and (changed[1] or writes.any() or hashes.has_changes() or event_stream.has_topics()) then
    register_workspace()
  end
  writes.flush()
  if changed[1] then
    save_records(changed)
    index_states(changed)
  end
  tickets.flush()
  attempt_metrics.flush()
  announce(changed)
  hashes.flush()
  writes.flush()
end

return commit
