-- Mends what was written while Redis's clock was ahead, once it has been put back. Each wait starts again from now,
-- so none ends early. A time that the user gave stays as it is.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local records = require('model.records')
local sessions = require('model.sessions')
local writes = require('runtime.writes')

local clock_changes = {}

local GRAIN = 5000 -- of `latest` in `meta`, so that a busy workspace seldom writes it
local A_STEP = 200

---For a call that changes tasks.
function clock_changes.note()
  if call.now - call.latest >= GRAIN then hashes.set('meta', 'latest', call.clock) end
end

---@param task Task
local function mend_timer(task)
  local due, extra = task.due, task.extra
  if extra.lease then
    due = math.min(due, call.now + extra.lease)
  elseif task.changed > call.now and due ~= extra.not_before then
    due, task.changed = math.max(call.now + due - task.changed, extra.not_before or 0), call.now
  end
  if due ~= task.due then
    task.due = due
    records.touch(task)
  end
end

---@param cursor string
function clock_changes.mend_timers(cursor)
  local page = direct.call('ZSCAN', keys.named.timers, cursor, 'COUNT', A_STEP)
  if tonumber(page[1]) ~= 0 then continuations.push(clock_changes.mend_timers, page[1]) end
  for i = 1, #page[2], 2 do
    local task = records.find(page[2][i])
    if task and task.due > 0 then mend_timer(task) end
  end
end

---@param key string
---@param beyond integer
---@param to integer
local function bring_back(key, beyond, to)
  for _, member in
    ipairs(direct.call('ZRANGEBYSCORE', key, '(' .. numbers.text(beyond), '+inf', 'LIMIT', 0, 10 * A_STEP))
  do
    writes.queue('ZADD', key, 'XX', numbers.text(to), member)
  end
end

function clock_changes.mend()
  bring_back(keys.named.leases, call.now + 3 * sessions.LEASE, call.now + sessions.LEASE)
  for handler, limit in pairs(call.limits) do
    if limit.per_minute then bring_back(keys.of('starts', handler), call.now, call.now) end
  end
  if math.max(call.latest, hashes.counter('swept')) > call.now then
    hashes.set('meta', 'latest', call.clock)
    continuations.push(clock_changes.mend_timers, '0')
  end
end

return clock_changes
