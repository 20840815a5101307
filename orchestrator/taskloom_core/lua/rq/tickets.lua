-- Tickets: the RQ jobs that stand for attempts.
--
-- `task.ticket` says what RQ should show, and the commit makes RQ agree. So a ticket that is issued and taken in one
-- call is never written. A waiting ticket is always a real job. A running one is shown from its worker's next heartbeat,
-- and of those that end sooner, only the failed ones and a sample of the finished ones are.
local budget = require('runtime.budget')
local continuations = require('runtime.continuations')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local layout = require('rq.layout')
local queue_counts = require('rq.queue_counts')
local numbers = require('runtime.numbers')
local record_text = require('model.record_text')
local records = require('model.records')
local scratch = require('runtime.scratch')
local writes = require('runtime.writes')

---@alias Ticket
---| '' # none
---| 'queued'
---| 'taken' # running, and not yet shown to RQ
---| 'started' # running, and shown
---| 'stock' # running on a plain `rq worker`, which keeps the job itself
---| 'failed'

local tickets = { IS_RUNNING = { taken = true, started = true, stock = true } }

local SHORT_QUEUE, COMPACTED_A_STEP = 256, 250
local NONE, AT, IS_RUNNING, RUNNING = {}, record_text.AT, tickets.IS_RUNNING, queue_counts.RUNNING
local TICKET, SERIAL, load_of = AT.ticket, AT.serial, queue_counts.of

---@class Issued The tasks whose tickets this call has issued on one queue.
---@field [integer] Task
---@field taken integer how many of them a worker has been given

---@type table<Load, Issued[]>? by the route's load, and then by priority
local issued
---@type table<string, Task[]>?, string[]?, table<string, table>? what the commit has yet to enqueue, delete and list
local to_enqueue, to_delete, ended

function tickets.open()
  queue_counts.open()
  issued, to_enqueue, to_delete, ended = nil, nil, nil, nil
end

---@param task Task
---@return string
function tickets.route(task) return task.extra.aside and task.handler .. '@' .. task.extra.aside or task.handler end

---The task that a job stands for, if the job is its latest ticket.
---@param job string
---@return Task|false
function tickets.task(job)
  local id, serial = layout.parse(job)
  local task = id and records.find(id)
  return task and numbers.digits[task.serial] == serial and task or false
end

---The same for many jobs.
---@param jobs string[]
---@return (Task|false)[]
local function tasks_of(jobs)
  local ids, serials, found = {}, {}, {}
  for i = 1, #jobs do
    local id, serial = layout.parse(jobs[i])
    ids[i], serials[i] = id or '0', serial or ''
  end
  hashes.preload('tasks', ids)
  for i = 1, #jobs do
    local task = records.find(ids[i])
    found[i] = task and numbers.digits[task.serial] == serials[i] and task
  end
  return found
end

---Turns a whole queue once, keeping the live tickets.
---@param route string
---@param priority integer
---@param left? integer
function tickets.compact(route, priority, left)
  local key = layout.queue_key(layout.queue(route, priority))
  if not left then
    left = direct.call('LLEN', key)
    if left <= 2 * load_of(route)[priority] then return end
  end
  local jobs = direct.call('LPOP', key, math.min(left, COMPACTED_A_STEP)) or NONE
  for i, task in ipairs(tasks_of(jobs)) do
    if task and task.ticket ~= '' then direct.call('RPUSH', key, jobs[i]) end
  end
  if #jobs > 0 and left > #jobs then continuations.push(tickets.compact, route, priority, left - #jobs) end
end

---Taking an id from the middle of a long list is slow. It is left there for workers to skip, and the queue is
---compacted once most of it is stale.
---@param task Task
local function unqueue(task)
  local route = tickets.route(task)
  local key = layout.queue_key(layout.queue(route, task.priority))
  if direct.call('LLEN', key) <= SHORT_QUEUE then
    writes.queue('LREM', key, 1, layout.job_id(task.id, task.serial))
  elseif scratch.mark('compact:', key) then
    continuations.later(tickets.compact, route, task.priority)
  end
end

---@param task Task
---@param status Ticket
---@param aside? string the checkout on whose route a queued ticket goes
function tickets.set(task, status, aside)
  local before, priority, extra = task.ticket, task.priority, task.extra
  if before == '' and status == '' then return end
  local load = load_of(task.handler)
  if before == 'queued' then
    local left = extra.aside and load_of(tickets.route(task)) or load
    left[priority] = left[priority] - 1
    if not task.is_off_queue then unqueue(task) end
    if extra.aside then extra.aside = nil end
  elseif IS_RUNNING[before] then
    load[RUNNING] = load[RUNNING] - 1
  end
  task.ticket = status
  if status == 'queued' then
    if aside then
      extra.aside = aside
      load = load_of(tickets.route(task))
    end
    load[priority], task.serial, task.is_off_queue = load[priority] + 1, task.serial + 1, true
    budget.spent = budget.spent + 1
    issued = issued or {}
    local by_priority = issued[load] or {}
    local waiting = by_priority[priority] or { taken = 0 }
    issued[load], by_priority[priority], waiting[#waiting + 1] = by_priority, waiting, task
  elseif IS_RUNNING[status] then
    load[RUNNING] = load[RUNNING] + 1
  end
end

---Gives a task the ticket that goes with its new state.
---@param task Task
---@param actor Actor
function tickets.follow(task, actor)
  local state = task.state
  if state == 'ready' then
    tickets.set(task, 'queued')
  elseif state == 'running' and task.token ~= '' then
    tickets.set(task, actor.is_stock and 'stock' or 'taken')
  else
    tickets.set(task, state == 'failed' and IS_RUNNING[task.ticket] and 'failed' or '')
  end
end

---Takes tasks off a queue, oldest first. A task may be ready, or failed with its ticket requeued by hand.
---@param route string
---@param priority integer
---@param most integer
---@return Task[] tasks
---@return boolean may_be_more
function tickets.pop(route, priority, most)
  local load, tasks = load_of(route), {}
  if load.before[priority] > 0 then
    local jobs = direct.call('LPOP', layout.queue_key(layout.queue(route, priority)), most) or NONE
    for _, task in ipairs(tasks_of(jobs)) do
      if task and not task.is_off_queue and (task.ticket == 'queued' or task.ticket == 'failed') then
        task.is_off_queue, tasks[#tasks + 1] = true, task
      end
    end
    if #jobs == most then return tasks, true end
  end
  local waiting = issued and issued[load] and issued[load][priority]
  if not waiting then return tasks, false end
  while #tasks < most and waiting.taken < #waiting do
    waiting.taken = waiting.taken + 1
    if waiting[waiting.taken].ticket == 'queued' then tasks[#tasks + 1] = waiting[waiting.taken] end
  end
  return tasks, waiting.taken < #waiting
end

---@param status 'finished'|'failed'
---@param queue string
---@param job string
---@param task Task
local function list_as_ended(status, queue, job, task)
  ended = ended or {}
  local list = ended[status .. queue] or { status = status, queue = queue }
  local size = #list
  ended[status .. queue], list[size + 1], list[size + 2] = list, job, task
end

---@param job string
local function delete(job)
  to_delete = to_delete or {}
  to_delete[#to_delete + 1] = job
end

---Deals with the job that RQ had for a task before this call.
---@param task Task
---@param stored any[]
local function retire_job(task, stored)
  local before, status = stored[TICKET], task.ticket
  local job, is_same_job = layout.job_id(task.id, stored[SERIAL]), stored[SERIAL] == task.serial
  if before == 'queued' then
    if not (is_same_job and status == 'stock') then delete(job) end
    return
  end
  local queue = layout.queue(stored[AT.handler], stored[AT.priority])
  if before ~= 'taken' then layout.unregister(job, queue, before) end
  if task.succeeded and (before == 'started' or task.is_sampled) then
    list_as_ended('finished', queue, job, task)
  elseif before ~= 'taken' and not (is_same_job and status ~= '') then
    delete(job)
  end
end

-- Nearly every ticket of a call goes on the same queue.
local last_route, last_priority, last_list = '', 0, NONE

---Notes what the commit must do to make RQ agree with a task.
---@param task Task
function tickets.save(task)
  local stored, status = task.stored, task.ticket
  local before = stored and stored[TICKET] or ''
  if stored and before ~= '' then
    if before == status and stored[SERIAL] == task.serial and stored[AT.priority] == task.priority then return end
    if before ~= 'stock' and (before ~= 'taken' or task.is_sampled) then retire_job(task, stored) end
  end
  if status == 'queued' then
    local route = task.extra.aside and tickets.route(task) or task.handler
    if not to_enqueue or route ~= last_route or task.priority ~= last_priority then
      local queue = layout.queue(route, task.priority)
      to_enqueue = to_enqueue or {}
      to_enqueue[queue] = to_enqueue[queue] or {}
      last_route, last_priority, last_list = route, task.priority, to_enqueue[queue]
    end
    last_list[#last_list + 1] = task
  elseif status == 'started' then
    layout.register(layout.job_id(task.id, task.serial), layout.queue(task.handler, task.priority), task, 'started')
  elseif status == 'failed' and before ~= 'stock' then
    list_as_ended('failed', layout.queue(task.handler, task.priority), layout.job_id(task.id, task.serial), task)
  end
end

function tickets.flush()
  for _, list in pairs(ended or NONE) do
    local oldest_kept = #list - 2 * layout.KEPT[list.status]
    layout.trim(list.status, list.queue, #list / 2)
    for i = 1, #list, 2 do
      if i > oldest_kept then
        layout.register(list[i], list.queue, list[i + 1], list.status)
      else
        delete(list[i])
      end
    end
  end
  if to_delete then layout.delete(to_delete) end
  if to_enqueue then
    for queue, tasks in pairs(to_enqueue) do
      layout.enqueue(queue, tasks)
    end
    last_list = NONE
  end
  queue_counts.flush()
end

return tickets
