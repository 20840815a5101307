-- Time passing: scheduled tasks come due and agents' leases lapse.
local timers = {}

-- Something sweeps every second. After a longer silence than this, nobody may have been able to renew.
local OUTAGE = 6000
local DUE_A_STEP = 200

-- Notes that someone is watching, and returns when the last outage ended.
function timers.watch()
  local swept = tonumber(tables.get('meta', 'swept')) or call.now
  -- A clock that was put back hides how long the silence was, so that counts as an outage too.
  if math.abs(call.now - swept) > OUTAGE or tables.counter('resumed') > call.now then
    tables.set('meta', 'resumed', call.clock)
  end
  if call.now - swept >= 500 or swept > call.now or not tables.get('meta', 'swept') then
    tables.set('meta', 'swept', call.clock)
  end
  return tonumber(tables.get('meta', 'resumed')) or 0
end

local function lapse(task, resumed)
  local more = task.more
  -- Only once, or a store that is seldom swept would never let a claim go.
  if not more.graced and resumed + more.lease > call.now then
    more.graced, task.due = true, resumed + more.lease
    return records.touch(task)
  end
  attempts.lose(task, 'The lease of ' .. task.holder .. ' lapsed.')
end

-- Returns whether more are due.
function timers.fire()
  clock.mend()
  room.measure()
  local resumed = timers.watch()
  local ids = redis.call('ZRANGEBYSCORE', call.prefix .. 'timers', '-inf', call.clock, 'LIMIT', 0, DUE_A_STEP)
  tables.preload('tasks', ids)
  for _, id in ipairs(ids) do
    local task = records.find(id)
    if task.state == 'scheduled' then states.transition(task, 'ready') else lapse(task, resumed) end
  end
  return #ids == DUE_A_STEP
end

function timers.next_in()
  local first = redis.call('ZRANGE', call.prefix .. 'timers', 0, 0, 'WITHSCORES')
  return first[2] and math.max(0, first[2] - call.now)
end

return timers
