-- Time passing: scheduled tasks come due, agents' leases lapse, and holds expire.
local call = require('runtime.call')
local direct = require('runtime.direct')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local keys = require('runtime.keys')
local records = require('model.records')

local timers = {}

-- Something sweeps every second. After a longer silence than this, nobody may have been able to renew.
local OUTAGE = 6000
local DUE_A_STEP = 200

---Notes that someone is watching.
---@return integer # when the last outage ended
function timers.watch()
  local swept = tonumber(hashes.get('meta', 'swept') or call.now)
  -- A clock that was put back hides how long the silence was, so that counts as an outage too.
  if math.abs(call.now - swept) > OUTAGE or hashes.counter('resumed') > call.now then
    hashes.set('meta', 'resumed', call.clock)
  end
  if call.now - swept >= 500 or swept > call.now or not hashes.get('meta', 'swept') then
    hashes.set('meta', 'swept', call.clock)
  end
  return hashes.counter('resumed')
end

---@param task Task
---@param resumed integer
local function lapse(task, resumed)
  local extra = task.extra
  -- A lease gets one more term after an outage. Only once, or a store that is seldom swept would never let a claim go.
  if not extra.graced and resumed + extra.lease > call.now then
    extra.graced, task.due = true, resumed + extra.lease
    records.touch(task)
    return
  end
  gate.apply(task, 'lose', gate.ENGINE, { problem = 'The lease of ' .. task.holder .. ' lapsed.' })
end

---@param resumed integer when the last outage ended
---@return boolean may_be_more
function timers.fire(resumed)
  local ids = direct.call('ZRANGEBYSCORE', keys.named.timers, '-inf', call.clock, 'LIMIT', 0, DUE_A_STEP)
  hashes.preload('tasks', ids)
  for _, id in ipairs(ids) do
    local task = records.get(id)
    if task.extra.lease then
      lapse(task, resumed)
    elseif task.extra.held_by then
      holds.expire(task)
    elseif task.state == 'scheduled' then
      gate.apply(task, 'come_due', gate.ENGINE)
    end
  end
  return #ids == DUE_A_STEP
end

---@return integer? milliseconds
function timers.next_in()
  local first = direct.call('ZRANGE', keys.named.timers, 0, 0, 'WITHSCORES')
  return first[2] and math.max(0, first[2] - call.now)
end

return timers
