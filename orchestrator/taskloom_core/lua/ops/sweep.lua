-- The sweep: what nobody asked for but time or RQ's tools have made necessary. Any process may run it.
--
-- Out: again, the milliseconds until there is more to do, if that is known.

local CHECKED_A_SWEEP = 100
local HURRIED = 25
local HANDLERS_A_SWEEP = 20
-- How long a ticket may be off its queue before it counts as dropped, as by a stock worker that died.
local TICKET_PATIENCE = 10000

local function check_ticket(task, empty)
  local job, queue = rq.job_id(task.id, task.serial), rq.queue(tickets.route(task), task.priority)
  local status = rq.status(job)
  if not status or status == 'canceled' then
    task.in_queue = false
    steps.visitors.cancel(task)
    return true
  end
  if task.ticket == 'started' then return false end
  if empty[queue] == nil then empty[queue] = redis.call('LLEN', rq.queue_key(queue)) == 0 end
  if status == 'queued' and not empty[queue] then return false end
  local missed = task.more.missed
  if not missed or missed.serial ~= task.serial or missed.since > call.now then
    task.more.missed = { serial = task.serial, since = call.now }
  elseif call.now - missed.since > TICKET_PATIENCE then
    task.more.missed = nil
    tickets.set(task, 'queued')
  end
  records.touch(task)
  return false
end

-- Walks the ready and running tasks a few at a time. One whose ticket was deleted is cancelled.
local function check_tickets(_, outcome)
  local after = tables.get('meta', 'ticket_cursor')
  local members = lanes.range({ 'running', unpack(lanes.WORKER) }, nil, CHECKED_A_SWEEP, after or nil)
  local empty = {}
  for _, id in ipairs(lanes.ids(members)) do
    local task = records.find(id)
    local stored = not task.touched and (task.ticket == 'queued' or task.ticket == 'started')
    if stored and check_ticket(task, empty) then outcome.again = 0 end
    if crew.was_stopped_by_rq(task) then crew.end_session(string.match(task.token, '^[^.]+'), '') end
  end
  if (members[CHECKED_A_SWEEP] or false) ~= after then tables.set('meta', 'ticket_cursor', members[CHECKED_A_SWEEP] or false) end
end

-- A queue that is longer than its ready tasks may end in failed tickets that someone requeued.
-- One that is shorter has lost some, so the walk above speeds up.
local function check_requeued(_, outcome)
  for _, handler in ipairs(crew.some_handlers(HANDLERS_A_SWEEP)) do
    for priority = 1, 3 do
      local key = rq.queue_key(rq.queue(handler, priority))
      local surplus = redis.call('LLEN', key) - tickets.load(handler).before[priority]
      if surplus < 0 and tables.get('meta', 'ticket_cursor') then outcome.again = outcome.again or HURRIED end
      local jobs = surplus > 0 and call.spent < call.budget + 500 and redis.call('LRANGE', key, -CHECKED_A_SWEEP, -1)
      for _, job in ipairs(jobs or {}) do
        local task = tickets.task(job)
        if task and task.ticket == 'failed' then
          call.write('LREM', key, -1, job)
          resets.retry(task)
          outcome.again = 0
        end
      end
    end
  end
end

steps.operations.sweep = {
  phases = {
    function(_, outcome)
      if timers.fire() then outcome.again = 0 end
    end,
    function(_, outcome)
      if crew.reap(timers.watch()) then outcome.again = 0 end
    end,
    check_tickets,
    check_requeued,
  },
  reply = function(outcome) return { again = outcome.again or timers.next_in() } end,
}
