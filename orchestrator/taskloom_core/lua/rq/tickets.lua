-- Tickets: the RQ jobs that stand for attempts, and each handler's load.
--
-- `task.ticket` says what RQ should show: queued, started, failed or nothing. It is `stock` while
-- a plain `rq worker` runs the task, since that worker keeps the job itself. `tickets.save` makes
-- RQ agree when the call ends, so a ticket issued and taken in one call is written once.
--
-- A ticket waits on a route, which has a load and a queue for each priority. That is its handler's name, until a
-- worker of another checkout meets it and sets it aside, as "handler@checkout". So one checkout pays nothing for this.
local tickets = {}

local RUNNING = 4 -- a load is {high, medium, low, running}
local IDLE, NONE = { 0, 0, 0, 0 }, {}
local SHORT_QUEUE = 256
local COMPACTED_A_STEP = 250
local AT = records.AT

local loads, fresh, ended

function tickets.open()
  loads, fresh, ended = {}, {}, nil
end

function tickets.load(handler)
  local load = loads[handler]
  if not load then
    local stored = tables.get('load', handler)
    local before = stored and cjson.decode(stored) or IDLE
    load = { before[1], before[2], before[3], before[4], before = before }
    loads[handler] = load
  end
  return load
end

function tickets.route(task)
  return task.more.aside and checkouts.qualify(task.handler, task.more.aside) or task.handler
end

-- The routes on which tickets have been set aside, each as {route, handler, checkout}.
function tickets.aside()
  local routes = {}
  for route, handler, checkout in string.gmatch(call.aside or '', '((%S+)@(%S+))') do
    routes[#routes + 1] = { route, handler, checkout }
  end
  return routes
end

-- A handler's own route, and those of its tickets that are set aside.
function tickets.routes(handler)
  local routes = { handler }
  for _, aside in ipairs(call.aside and tickets.aside() or NONE) do
    if aside[2] == handler then routes[#routes + 1] = aside[1] end
  end
  return routes
end

function tickets.waiting(route)
  local load = tickets.load(route)
  return load[1] + load[2] + load[3]
end

-- A quick no for the idle handlers of a worker that has many.
function tickets.may_wait(handler)
  return loads[handler] or tables.get('load', handler)
end

function tickets.running(handler)
  return tickets.load(handler)[RUNNING]
end

-- Taking an id from the middle of a long list is slow. It is left there for workers to skip, and
-- the queue is compacted once most of it is stale.
local function unqueue(task)
  local route = tickets.route(task)
  local queue = rq.queue(route, task.priority)
  local length = redis.call('LLEN', rq.queue_key(queue))
  call.spent = call.spent + 1
  if length <= SHORT_QUEUE then
    call.write('LREM', rq.queue_key(queue), 1, rq.job_id(task.id, task.serial))
  elseif steps.mark('compact:', queue) then
    steps.later('compact', route, task.priority)
  end
end

-- With `aside`, a checkout's id, a queued ticket goes on that checkout's route.
function tickets.set(task, status, aside)
  local before, load = task.ticket, loads[task.handler] or tickets.load(task.handler)
  if before == 'queued' then
    local left = task.more.aside and tickets.load(tickets.route(task)) or load
    left[task.priority] = left[task.priority] - 1
    if task.in_queue ~= false then unqueue(task) end
    if task.more.aside then task.more.aside, task.was_aside = nil, true end
  elseif before == 'started' or before == 'stock' then
    load[RUNNING] = load[RUNNING] - 1
  end
  task.ticket = status
  if status == 'started' or status == 'stock' then load[RUNNING] = load[RUNNING] + 1 end
  if status == 'queued' then
    local route = task.handler
    if aside then
      task.more.aside = aside
      route = tickets.route(task)
      load = tickets.load(route)
    end
    load[task.priority] = load[task.priority] + 1
    task.serial, task.in_queue = task.serial + 1, false
    local queue = rq.queue(route, task.priority)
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

-- The same for many, with false for each that is stale.
local function tasks_of(jobs)
  local ids, found = {}, {}
  for i = 1, #jobs do
    local id, serial = rq.parse(jobs[i])
    ids[i], found[i] = id or '0', serial or 0
  end
  tables.preload('tasks', ids)
  call.spent = call.spent + #jobs * 0.3
  for i = 1, #jobs do
    local task = records.find(ids[i])
    found[i] = task and task.serial == found[i] and task
  end
  return found
end

-- Takes up to `most` tasks off a queue, oldest first. A task may be ready, or failed with its
-- ticket requeued by hand. Also returns whether the queue may hold more.
function tickets.pop(handler, priority, most)
  local queue, tasks = rq.queue(handler, priority), {}
  local jobs = tickets.load(handler).before[priority] > 0 and redis.call('LPOP', rq.queue_key(queue), most) or NONE
  for _, task in ipairs(jobs[1] and tasks_of(jobs) or NONE) do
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
  for i, task in ipairs(tasks_of(jobs)) do
    if task and task.ticket ~= '' then redis.call('RPUSH', key, jobs[i]) end
  end
  if #jobs > 0 and left > #jobs then steps.push('compact', handler, priority, left - #jobs) end
end

local function keep(status, job, queue, task)
  ended = ended or {}
  local list = ended[status .. queue] or { status = status, queue = queue }
  ended[status .. queue] = list
  local size = #list
  list[size + 1], list[size + 2] = job, task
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
    rq.enqueue(job, task.more.aside and rq.queue(tickets.route(task), task.priority) or queue, task)
  elseif status == 'started' then
    rq.start(job, queue, task, same_queue and not task.was_aside)
  elseif before ~= 'stock' then
    keep('failed', job, queue, task)
  end
end

local function flush_ended()
  for _, list in pairs(ended) do
    local status, queue = list.status, list.queue
    local oldest = #list - 2 * rq.room(status)
    rq.trim(status, queue, #list / 2)
    for i = 1, #list, 2 do
      if i > oldest then rq.finish(list[i], queue, list[i + 1], status) else rq.delete(list[i]) end
    end
  end
end

-- Keeps the list of the routes that have tickets set aside.
local function list_aside(route, is_waiting)
  local routes = { is_waiting and route or nil }
  for other in string.gmatch(call.aside or '', '%S+') do
    if other ~= route then routes[#routes + 1] = other end
  end
  call.aside = routes[1] and table.concat(routes, ' ') or false
  tables.set('meta', 'aside', call.aside)
end

function tickets.flush()
  if ended then flush_ended() end
  for route, load in pairs(loads) do
    local before, changed = load.before, load[RUNNING] ~= load.before[RUNNING]
    local waiting, handler = load[1] + load[2] + load[3], string.match(route, '^[^@]*')
    local wake = call.limits[route] and (waiting > 0 or call.aside) and load[RUNNING] < before[RUNNING]
    for priority = 1, 3 do
      changed = changed or load[priority] ~= before[priority]
      if before[priority] == 0 and load[priority] > 0 then
        wake = true
        rq.list_queue(rq.queue(route, priority))
        call.batch('SADD', call.prefix .. 'queues', handler)
      end
    end
    if changed then
      tables.set('load', route, waiting + load[RUNNING] > 0 and string.format('[%d,%d,%d,%d]', unpack(load)))
      if route ~= handler then list_aside(route, waiting > 0) end
    end
    if wake then call.ring('work ' .. handler) end
  end
end

return tickets
