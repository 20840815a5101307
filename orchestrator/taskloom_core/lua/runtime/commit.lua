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
local stopping = require('model.stopping')
local tickets = require('rq.tickets')
local writes = require('runtime.writes')

local commit = {}

local STATE, ROOT, TOKEN, DUE = record_text.AT.state, record_text.AT.root, record_text.AT.token, record_text.AT.due
local TICKET, SOON = record_text.AT.ticket, 2000
local IS_RUNNING, LANE_START, digits = tickets.IS_RUNNING, state_index.START, numbers.digits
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
  stopping.open()
  attempt_metrics.open()
  event_stream.open()
end

---@param task Task
---@param stored any[]|false
---@return boolean is_due_soon
local function index_times(task, stored)
  local was_due = stored and stored[DUE] or 0
  if task.due == 0 and was_due ~= 0 then
    writes.batch('ZREM', key.timers, task.id)
  elseif task.due ~= was_due then
    writes.batch('ZADD', key.timers, numbers.text(task.due), task.id)
  end
  local due_at = not states.is_closed[task.state] and task.extra.due_at
  if due_at then
    writes.batch('ZADD', key.due, numbers.text(due_at), task.id)
  elseif task.extra.due_at or task.had_due_date then
    writes.batch('ZREM', key.due, task.id)
  end
  return task.due ~= was_due and task.due > 0 and not task.extra.lease and task.due - call.now < SOON
end

---@param task Task
---@param stored any[]|false
local function index_side_lane(task, stored)
  local before, lane = task.side_lane, state_index.side_lane_of(task)
  if lane == before and not (stored and stored[ROOT] ~= task.root) then return end
  if stored and before then writes.batch('ZREM', state_index.key(before), member_of(stored[ROOT], task.id)) end
  if lane then writes.batch('ZADD', state_index.key(lane), '0', member_of(task.root, task.id)) end
  task.side_lane = lane
end

---@param task Task
---@param stored any[]|false
local function save_ticket(task, stored)
  local was_running = stored and not task.reported and IS_RUNNING[stored[TICKET]]
  if stored and was_running and (stored[TOKEN] ~= task.token or not IS_RUNNING[task.ticket]) then
    writes.ring('revoked ' .. stored[TOKEN])
  end
  tickets.save(task)
end

---@param changed Task[]
local function save_records(changed)
  -- Lua makes a table anew each time that it outgrows it, so these start with room for one task's end and the next's start.
  local kept, moved, kept_size, moved_size, is_due_soon = { '', '', '', '', '', '' }, { '', '', '', '' }, 0, 0, false
  for i = 1, #changed do
    local task = changed[i]
    local id, root, stored = task.id, task.root, task.stored
    if task.state == 'deleted' then
      writes.batch('HDEL', key.tasks, id)
    else
      kept[kept_size + 1], kept[kept_size + 2], kept_size = id, encode(task), kept_size + 2
    end
    if not task.only_counts_changed then
      local lane, has_left_group = lane_of(task), stored and stored[ROOT] ~= root
      if stored and (has_left_group or not lane) then writes.batch('ZREM', key.index, member_of(stored[ROOT], id)) end
      if lane and (lane ~= task.lane or has_left_group) then
        moved[moved_size + 1], moved[moved_size + 2] = digits[LANE_START[lane] + root], member_of(root, id)
        moved_size = moved_size + 2
      end
      task.lane = lane
      if task.due ~= (stored and stored[DUE] or 0) or next(task.extra) or task.side_lane or task.had_due_date then
        is_due_soon = index_times(task, stored) or is_due_soon
        index_side_lane(task, stored)
      end
      if task.serial > 0 then save_ticket(task, stored) end
    end
  end
  if is_due_soon then writes.ring('timer') end
  writes.send('HSET', key.tasks, kept, kept_size)
  writes.send('ZADD', key.index, moved, moved_size)
end

---@param changed Task[]
local function announce(changed)
  local parts, size, is_offered = { '', '', '', '' }, 0, false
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
  if changed[1] then save_records(changed) end
  tickets.flush()
  attempt_metrics.flush()
  announce(changed)
  hashes.flush()
  writes.flush()
end

return commit
