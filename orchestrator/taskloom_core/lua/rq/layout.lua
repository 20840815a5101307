-- RQ's keys and layouts, which are not a public API. No other Lua knows them.
local call = require('runtime.call')
local constants = require('constants')
local direct = require('runtime.direct')
local numbers = require('runtime.numbers')
local writes = require('runtime.writes')

local layout = {
  ---How many tickets of each kind a queue keeps.
  KEPT = { finished = 25, failed = 1000 },
}

local PRIORITIES = { 'high', 'medium', 'low' }
local SLACK = 15 -- more than KEPT, so that old ones go in batches
local EXECUTION = ':claim'
-- RQ reads a registry's score as an expiry, and a negative one as "never". Ours are the time less this, to keep their order.
local SCORE_OFFSET = 1e14

---@return string
local function prefix() return call.rq_prefix or constants.RQ_PREFIX end

local stamped, stamp, stamped_second, date = '', '', '', ''

---The call's time as RQ writes it. Lua in Redis has no calendar, so this is the usual sum over years that start in March.
---@return string
local function timestamp()
  if stamped == call.clock then return stamp end
  local floor, second = math.floor, string.sub(call.clock, 1, -4)
  if second ~= stamped_second then
    local days, time = floor(second / 86400) + 719468, second % 86400
    local era, day = floor(days / 146097), days % 146097
    local year = floor((day - floor(day / 1460) + floor(day / 36524) - floor(day / 146096)) / 365)
    day = day - (365 * year + floor(year / 4) - floor(year / 100))
    local month = floor((5 * day + 2) / 153)
    local calendar = string.format(
      '%04d-%02d-%02d',
      era * 400 + year + (month >= 10 and 1 or 0),
      (month + 2) % 12 + 1,
      day - floor((153 * month + 2) / 5) + 1
    )
    stamped_second, date =
      second, string.format('%sT%02d:%02d:%02d.', calendar, floor(time / 3600), floor(time / 60) % 60, time % 60)
  end
  stamped, stamp = call.clock, date .. string.sub(call.clock, -3) .. '000Z'
  return stamp
end

---@param route string
---@param priority integer
---@return string
function layout.queue(route, priority) return call.workspace .. '.' .. route .. '.' .. PRIORITIES[priority] end

---@param queue string
---@return string
function layout.queue_key(queue) return prefix() .. ':queue:' .. queue end

---@param id string
---@param serial integer
---@return string
function layout.job_id(id, serial) return call.workspace .. '-t' .. id .. '-' .. numbers.digits[serial] end

---@param job string
---@return string? id
---@return string? serial
function layout.parse(job) return string.match(job, '^t(%d+)%-(%d+)$', #call.workspace + 2) end

---@param job string
---@return string|false
function layout.status(job) return direct.call('HGET', prefix() .. ':job:' .. job, 'status') end

---@return boolean
function layout.is_suspended() return redis.call('EXISTS', prefix() .. ':suspended') == 1 end

---@param queue string
function layout.list_queue(queue) writes.batch('SADD', prefix() .. ':queues', layout.queue_key(queue)) end

---How many live workers, ours or stock, listen to a queue.
---@param queue string
---@param most integer
---@param accepts? fun(checkout: string|false): boolean is given '' for none, and false for a stock worker, which does not say
---@return integer
function layout.listeners(queue, most, accepts)
  local count = 0
  for _, key in ipairs(direct.call('SRANDMEMBER', prefix() .. ':workers:' .. queue, 1000)) do
    if count == most then break end
    if direct.call('EXISTS', key) == 1 and (not accepts or accepts(direct.call('HGET', key, 'taskloom_checkout'))) then
      count = count + 1
    end
  end
  return count
end

---Shows what a worker is running, for as long as its lease.
---@param worker string
---@param jobs string[]
---@param lease integer
function layout.show_executions(worker, jobs, lease)
  local key, seconds = prefix() .. ':worker:' .. worker .. ':executions', numbers.text(math.floor(call.now / 1000))
  writes.batch('DEL', '', key)
  for _, job in ipairs(jobs) do
    local execution = prefix() .. ':execution:' .. job .. EXECUTION
    writes.batch('SADD', key, job .. EXECUTION)
    writes.queue(
      'HSET',
      execution,
      'job_id',
      job,
      'worker_name',
      worker,
      'created_at',
      seconds,
      'last_heartbeat',
      seconds
    )
    writes.queue('PEXPIRE', execution, lease)
  end
  if jobs[1] then writes.queue('PEXPIRE', key, lease) end
end

-- The rest write at once, so only the commit may call them.
-- A ticket carries no user text, because rq-dashboard renders some of its fields as HTML.

---@param queue string
---@param tasks Task[]
function layout.enqueue(queue, tasks)
  local jobs, now, start, data, redis_call = {}, timestamp(), prefix() .. ':job:', constants.TICKET_DATA, redis.call
  for i = 1, #tasks do
    local id = tasks[i].id
    local job = layout.job_id(id, tasks[i].serial)
    jobs[i] = job
    redis_call(
      'HSET',
      start .. job,
      'data',
      data,
      'status',
      'queued',
      'origin',
      queue,
      'description',
      't' .. id,
      'timeout',
      '-1',
      'created_at',
      now,
      'enqueued_at',
      now
    )
  end
  writes.send('RPUSH', layout.queue_key(queue), jobs, #jobs)
end

---Writes a job whole, since someone may have deleted it, and lists it in the registry of its status.
---@param job string
---@param queue string
---@param task Task
---@param status 'started'|'finished'|'failed'
function layout.register(job, queue, task, status)
  local now, key, score = timestamp(), prefix() .. ':job:' .. job, numbers.digits[call.now - SCORE_OFFSET]
  redis.call(
    'HSET',
    key,
    'data',
    constants.TICKET_DATA,
    'status',
    status,
    'origin',
    queue,
    'description',
    't' .. task.id,
    'timeout',
    '-1'
  )
  if status == 'started' then
    redis.call('HSET', key, 'created_at', now, 'enqueued_at', now, 'started_at', now, 'worker_name', task.holder)
    writes.batch('ZADD', prefix() .. ':wip:' .. queue, score, job .. EXECUTION)
    return
  end
  redis.call('HSETNX', key, 'created_at', now)
  redis.call('HSET', key, 'ended_at', now)
  writes.batch('ZADD', prefix() .. ':' .. status .. ':' .. queue, score, job)
  -- rq-dashboard offers Requeue only for a job that has an error.
  if status == 'failed' then
    writes.queue('XADD', prefix() .. ':results:' .. job, 'MAXLEN', 1, '*', 'type', '2', 'exc_string', constants.FAILURE)
  end
end

---@param job string
---@param queue string
---@param status 'started'|'failed'
function layout.unregister(job, queue, status)
  if status == 'started' then
    writes.batch('ZREM', prefix() .. ':wip:' .. queue, job .. EXECUTION)
    return
  end
  writes.batch('ZREM', prefix() .. ':failed:' .. queue, job)
  writes.batch('DEL', '', prefix() .. ':results:' .. job)
end

---@param jobs string[] which become their keys
function layout.delete(jobs)
  local start = prefix() .. ':job:'
  for i = 1, #jobs do
    jobs[i] = start .. jobs[i]
  end
  writes.send('DEL', '', jobs, #jobs)
end

---Drops the oldest tickets of a registry that is about to gain some. RQ expires those of stock workers.
---@param status 'finished'|'failed'
---@param queue string
---@param added integer
function layout.trim(status, queue, added)
  local key, kept = prefix() .. ':' .. status .. ':' .. queue, layout.KEPT[status]
  if redis.call('ZCARD', key) + added <= kept + SLACK then return end
  local jobs = redis.call('ZREVRANGEBYSCORE', key, '(-1', '-inf', 'LIMIT', math.max(0, kept - added), 1000)
  for _, job in ipairs(jobs) do
    if status == 'failed' then
      layout.unregister(job, queue, 'failed')
    else
      writes.batch('ZREM', key, job)
    end
  end
  layout.delete(jobs)
end

return layout
