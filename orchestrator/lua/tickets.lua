-- Tickets: the RQ jobs that stand for attempts, and each handler's load.
--
-- `task.ticket` says what RQ should show: queued, started, failed or nothing. It is `stock` while
-- a plain `rq worker` runs the task, since that worker keeps the job itself. `tickets.save` makes
-- RQ agree when the call ends, so a ticket issued and taken in one call is written once.
local tickets = {}

local RUNNING = 4 -- a load is {high, medium, low, running}
local SHORT_QUEUE = 256
local COMPACTED_A_STEP = 250
local AT = records.AT

local loads, fresh, ended

function tickets.open()
  loads, fresh, ended = {}, {}, { finished = {}, failed = {} }
end

function tickets.load(handler)
  local load = loads[handler]
  if not load then
    local stored = tables.get('load', handler) or '[0,0,0,0]'
    load = cjson.decode(stored)
    load.before = { unpack(load) }
    loads[handler] = load
  end
  return load
end

function tickets.running(handler)
  return tickets.load(handler)[RUNNING]
end

local function count(task, change)
  local status = task.ticket
  local slot = status == 'queued' and task.priority or (status == 'started' or status == 'stock') and RUNNING
  if slot then
    local load = tickets.load(task.handler)
    load[slot] = load[slot] + change
  end
end

-- Taking an id from the middle of a long list is slow. It is left there for workers to skip, and
-- the queue is compacted once most of it is stale.
local function unqueue(task)
  local queue = rq.queue(task.handler, task.priority)
  local length = redis.call('LLEN', rq.queue_key(queue))
  call.spent = call.spent + 1
  if length <= SHORT_QUEUE then
    call.write('LREM', rq.queue_key(queue), 1, rq.job_id(task.id, task.serial))
  elseif steps.mark('compact:', queue) then
    steps.later('compact', task.handler, task.priority)
  end
end

function tickets.set(task, status)
  if task.ticket == 'queued' and task.in_queue ~= false then unqueue(task) end
  count(task, -1)
  task.ticket = status
  count(task, 1)
  if status == 'queued' then
    task.serial, task.in_queue = task.serial + 1, false
    local queue = rq.queue(task.handler, task.priority)
    local waiting = fresh[queue] or { taken = 0 }
    fresh[queue] = waiting
    waiting[#waiting + 1] = task
    call.spent = call.spent + 1
  end
end

-- The task that a job stands for, if the job is its latest ticket.
function tickets.task(job)
  local id, serial = rq.parse(job)
  local task = id and records.find(id)
  return task and task.serial == serial and task
end

local function preload(jobs)
  local ids = {}
  for _, job in ipairs(jobs) do
    ids[#ids + 1] = rq.parse(job)
  end
  tables.preload('tasks', ids)
end

-- Takes up to `most` tasks off a queue, oldest first. A task may be ready, or failed with its
-- ticket requeued by hand. Also returns whether the queue may hold more.
function tickets.pop(handler, priority, most)
  local queue, tasks = rq.queue(handler, priority), {}
  local jobs = tickets.load(handler).before[priority] > 0 and redis.call('LPOP', rq.queue_key(queue), most) or {}
  preload(jobs)
  call.spent = call.spent + #jobs * 0.2
  for _, job in ipairs(jobs) do
    local task = tickets.task(job)
    if task and task.in_queue == nil and (task.ticket == 'queued' or task.ticket == 'failed') then
      task.in_queue = false
      tasks[#tasks + 1] = task
    end
  end
  if #jobs == most then return tasks, true end
  local waiting = fresh[queue] or { taken = 0 }
  while #tasks < most and waiting.taken < #waiting do
    waiting.taken = waiting.taken + 1
    local task = waiting[waiting.taken]
    if task.ticket == 'queued' then tasks[#tasks + 1] = task end
  end
  return tasks, waiting.taken < #waiting
end

-- Turns the whole queue once, keeping the live tickets. `left` is absent on the first step.
function steps.actions.compact(handler, priority, left)
  local key = rq.queue_key(rq.queue(handler, priority))
  if not left then
    left = redis.call('LLEN', key)
    if left <= 2 * tickets.load(handler)[priority] then return end
  end
  local jobs = redis.call('LPOP', key, math.min(left, COMPACTED_A_STEP)) or {}
  preload(jobs)
  for _, job in ipairs(jobs) do
    local task = tickets.task(job)
    if task and task.ticket ~= '' then redis.call('RPUSH', key, job) end
  end
  call.spent = call.spent + #jobs * 0.3
  if #jobs > 0 and left > #jobs then steps.push('compact', handler, priority, left - #jobs) end
end

local function keep(status, job, queue, task)
  local list = ended[status][queue] or {}
  ended[status][queue] = list
  list[#list + 1] = { job, task }
end

function tickets.save(task)
  local stored, status = task.stored, task.ticket
  local before = stored and stored[AT.ticket] or ''
  local same_job = before ~= '' and stored[AT.serial] == task.serial
  local same_queue = same_job and stored[AT.priority] == task.priority
  if before == status and (status == '' or same_queue) then return end
  if before ~= '' and before ~= 'stock' then
    local job, queue = rq.job_id(task.id, stored[AT.serial]), rq.queue(stored[AT.handler], stored[AT.priority])
    if before ~= 'queued' then rq.unregister(job, queue, before) end
    if before == 'started' and task.succeeded then
      keep('finished', job, queue, task)
    elseif not same_job or status == '' then
      rq.delete(job)
    end
  end
  if status == '' or status == 'stock' then return end
  local job, queue = rq.job_id(task.id, task.serial), rq.queue(task.handler, task.priority)
  if status == 'queued' then
    rq.enqueue(job, queue, task)
  elseif status == 'started' then
    rq.start(job, queue, task, same_queue)
  elseif before ~= 'stock' then
    keep('failed', job, queue, task)
  end
end

local function flush_ended()
  for status, queues in pairs(ended) do
    for queue, list in pairs(queues) do
      rq.trim(status, queue, #list)
      for i, entry in ipairs(list) do
        if #list - i < rq.room(status) then rq.finish(entry[1], queue, entry[2], status) else rq.delete(entry[1]) end
      end
    end
  end
end

function tickets.flush()
  flush_ended()
  for handler, load in pairs(loads) do
    local before, changed = load.before, load[RUNNING] ~= load.before[RUNNING]
    local waiting = load[1] + load[2] + load[3]
    local wake = call.limits[handler] and waiting > 0 and load[RUNNING] < before[RUNNING]
    for priority = 1, 3 do
      changed = changed or load[priority] ~= before[priority]
      if before[priority] == 0 and load[priority] > 0 then
        wake = true
        rq.list_queue(rq.queue(handler, priority))
        call.batch('SADD', call.prefix .. 'queues', handler)
      end
    end
    if changed then
      tables.set('load', handler, waiting + load[RUNNING] > 0 and string.format('[%d,%d,%d,%d]', unpack(load)))
    end
    if wake then call.ring('work ' .. handler) end
  end
end

return tickets
