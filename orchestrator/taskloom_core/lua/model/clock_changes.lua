-- Mends what was written while Redis's clock was ahead, once it has been put back. Each wait starts again from
-- now, so none ends early. A time that the user gave stays as it is.
local clock = {}

local GRAIN = 5000 -- of `latest` in `meta`, so that a busy workspace seldom writes it
local WORKER_LEASE = 10000
local LONGEST_WORKER_LEASE = 30000 -- no worker asks for this much
local A_STEP = 200

-- For a call that changes tasks.
function clock.note()
  if call.now - call.latest >= GRAIN then tables.set('meta', 'latest', call.clock) end
end

function steps.actions.mend_timers(cursor)
  local page = redis.call('ZSCAN', call.prefix .. 'timers', cursor, 'COUNT', A_STEP)
  if tonumber(page[1]) ~= 0 then steps.push('mend_timers', page[1]) end
  for i = 1, #page[2], 2 do
    local task = records.find(page[2][i])
    local due = task and task.due
    if task and task.state == 'scheduled' then
      if task.changed > call.now and due ~= task.more.not_before then
        due = math.max(call.now + due - task.changed, task.more.not_before or 0)
        task.changed = call.now
      end
    elseif task and task.more.lease then
      due = math.min(due, call.now + task.more.lease)
    end
    if task and due ~= task.due then
      task.due = due
      records.touch(task)
    end
  end
end

local function bring_back(name, beyond, to)
  local key = call.prefix .. name
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', key, '(' .. call.digits(beyond), '+inf', 'LIMIT', 0, 10 * A_STEP)) do
    call.write('ZADD', key, 'XX', call.digits(to), member)
  end
end

function clock.mend()
  bring_back('leases', call.now + LONGEST_WORKER_LEASE, call.now + WORKER_LEASE)
  for handler, limit in pairs(call.limits) do
    if limit.per_minute then bring_back('starts:' .. handler, call.now, call.now) end
  end
  if math.max(call.latest, tables.counter('swept')) > call.now then
    tables.set('meta', 'latest', call.clock)
    steps.push('mend_timers', '0')
  end
end

return clock
