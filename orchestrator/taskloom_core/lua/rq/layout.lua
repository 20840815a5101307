-- RQ's keys and layouts, which are not a public API. Nothing else in the engine knows them.
local rq = {}

local PRIORITIES = { 'high', 'medium', 'low' }
local KEPT = { finished = 25, failed = 1000 } -- tickets a queue
local SLACK = 15 -- more than that, so that old ones go in batches
local EXECUTION = 'claim'
-- RQ reads a registry's score as an expiry, and a negative one as "never". Ours are the time less this, to keep their order.
local SCORE_OFFSET = 1e14

local RQ_PREFIX, JOB, RESULTS
local stamped, stamp, stamped_second, date, scored, score

function rq.open()
  local prefix = call.rq_prefix or OWN_RQ_PREFIX
  if prefix ~= RQ_PREFIX then RQ_PREFIX, JOB, RESULTS = prefix, prefix .. ':job:', prefix .. ':results:' end
end

-- The call's time as RQ writes it. Lua in Redis has no calendar, so this is the usual
-- days-to-date sum over years that start in March.
local function timestamp()
  if stamped ~= call.clock then
    local floor, second = math.floor, string.sub(call.clock, 1, -4)
    if second ~= stamped_second then
      local days, time = floor(second / 86400) + 719468, second % 86400
      local era, day = floor(days / 146097), days % 146097
      local year = floor((day - floor(day / 1460) + floor(day / 36524) - floor(day / 146096)) / 365)
      day = day - (365 * year + floor(year / 4) - floor(year / 100))
      local month = floor((5 * day + 2) / 153)
      stamped_second, date = second, string.format('%04d-%02d-%02dT%02d:%02d:%02d.',
        era * 400 + year + (month >= 10 and 1 or 0), (month + 2) % 12 + 1, day - floor((153 * month + 2) / 5) + 1,
        floor(time / 3600), floor(time / 60) % 60, time % 60)
    end
    stamped, stamp = call.clock, date .. string.sub(call.clock, -3) .. '000Z'
  end
  return stamp
end

function rq.queue(handler, priority)
  return call.workspace .. '.' .. handler .. '.' .. PRIORITIES[priority]
end

function rq.queue_key(queue)
  return RQ_PREFIX .. ':queue:' .. queue
end

function rq.job_id(id, serial)
  return call.workspace .. '-t' .. id .. '-' .. call.digits(serial)
end

function rq.parse(job)
  local id, serial = string.match(job, '%-t(%d+)%-(%d+)$')
  return id, tonumber(serial)
end

function rq.status(job)
  return redis.call('HGET', JOB .. job, 'status')
end

function rq.is_suspended()
  return redis.call('EXISTS', RQ_PREFIX .. ':suspended') == 1
end

function rq.list_queue(queue)
  call.batch('SADD', RQ_PREFIX .. ':queues', rq.queue_key(queue))
end

local function register(registry, queue, member)
  if scored ~= call.now then scored, score = call.now, call.digits(call.now - SCORE_OFFSET) end
  call.batch('ZADD', RQ_PREFIX .. ':' .. registry .. ':' .. queue, score, member)
end

-- Format 1 scored by the time itself, in milliseconds, which is far above any expiry of RQ's own.
function rq.rescore()
  for _, handler in ipairs(redis.call('SMEMBERS', call.prefix .. 'queues')) do
    for priority = 1, 3 do
      for _, registry in ipairs({ 'wip', 'finished', 'failed' }) do
        local key = RQ_PREFIX .. ':' .. registry .. ':' .. rq.queue(handler, priority)
        local found = redis.call('ZRANGEBYSCORE', key, '1e12', '(+inf', 'WITHSCORES')
        for i = 1, #found, 2 do
          redis.call('ZADD', key, call.digits(found[i + 1] - SCORE_OFFSET), found[i])
        end
      end
    end
  end
end

-- A ticket carries no user text, because rq-dashboard renders some of its fields as HTML.
local function write(job, queue, task, status, ...)
  call.write('HSET', JOB .. job, 'data', TICKET_DATA, 'status', status, 'origin', queue, 'description', 't' .. task.id, ...)
end

function rq.enqueue(job, queue, task)
  local now = timestamp()
  write(job, queue, task, 'queued', 'timeout', '-1', 'created_at', now, 'enqueued_at', now)
  call.batch('RPUSH', rq.queue_key(queue), job)
end

function rq.start(job, queue, task, exists)
  local now = timestamp()
  if exists then
    call.write('HSET', JOB .. job, 'status', 'started', 'started_at', now, 'worker_name', task.holder)
  else
    write(job, queue, task, 'started', 'created_at', now, 'enqueued_at', now, 'started_at', now, 'worker_name', task.holder)
  end
  register('wip', queue, job .. ':' .. EXECUTION)
end

-- `status` is finished or failed. The job is written whole, since someone may have deleted it.
function rq.finish(job, queue, task, status)
  write(job, queue, task, status, 'timeout', '-1', 'ended_at', timestamp())
  -- rq-dashboard offers Requeue only for a job that has an error.
  if status == 'failed' then call.write('XADD', RESULTS .. job, 'MAXLEN', 1, '*', 'type', '2', 'exc_string', FAILURE) end
  register(status, queue, job)
end

function rq.unregister(job, queue, status)
  if status == 'started' then
    call.batch('ZREM', RQ_PREFIX .. ':wip:' .. queue, job .. ':' .. EXECUTION)
  else
    call.batch('ZREM', RQ_PREFIX .. ':failed:' .. queue, job)
    call.batch('DEL', '', RESULTS .. job)
  end
end

function rq.delete(job)
  call.batch('DEL', '', JOB .. job)
end

function rq.room(status)
  return KEPT[status]
end

-- Drops the oldest tickets of a registry that is about to gain `added`. RQ expires those of stock workers.
function rq.trim(status, queue, added)
  local key = RQ_PREFIX .. ':' .. status .. ':' .. queue
  if redis.call('ZCARD', key) + added <= KEPT[status] + SLACK then return end
  for _, job in ipairs(redis.call('ZREVRANGEBYSCORE', key, '(-1', '-inf', 'LIMIT', math.max(0, KEPT[status] - added), 1000)) do
    if status == 'failed' then rq.unregister(job, queue, status) else call.batch('ZREM', key, job) end
    rq.delete(job)
  end
end

-- Shows what a worker is running, for as long as its lease.
function rq.show_executions(worker, jobs, lease)
  local key, seconds = RQ_PREFIX .. ':worker:' .. worker .. ':executions', call.digits(call.now / 1000)
  call.batch('DEL', '', key)
  for _, job in ipairs(jobs) do
    local execution = job .. ':' .. EXECUTION
    call.batch('SADD', key, execution)
    call.write('HSET', RQ_PREFIX .. ':execution:' .. execution,
      'job_id', job, 'worker_name', worker, 'created_at', seconds, 'last_heartbeat', seconds)
    call.write('PEXPIRE', RQ_PREFIX .. ':execution:' .. execution, lease)
  end
  if #jobs > 0 then call.write('PEXPIRE', key, lease) end
end

-- How many live workers, ours or stock, listen to a queue, up to `most`. `accepts` is given each one's checkout: its
-- id, '' for none, or false for a stock worker, which does not say.
function rq.listeners(queue, most, accepts)
  local count = 0
  for _, key in ipairs(redis.call('SRANDMEMBER', RQ_PREFIX .. ':workers:' .. queue, 1000)) do
    if count == most then break end
    call.spent = call.spent + 0.3
    if redis.call('EXISTS', key) == 1 and (not accepts or accepts(redis.call('HGET', key, 'taskloom_checkout'))) then
      count = count + 1
    end
  end
  return count
end

return rq
