-- The sweep: what nobody asked for, but time or RQ's tools have made necessary. Any process may run it.
local budget = require('runtime.budget')
local call = require('runtime.call')
local clock_changes = require('model.clock_changes')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local layout = require('rq.layout')
local queue_counts = require('rq.queue_counts')
local memory_pressure = require('model.memory_pressure')
local records = require('model.records')
local cancel_and_retry = require('model.cancel_and_retry')
local retention = require('model.retention')
local schedules = require('model.schedules')
local sessions = require('model.sessions')
local state_index = require('model.state_index')
local tickets = require('rq.tickets')
local timers = require('model.timers')
local writes = require('runtime.writes')

local sweep = { operations = {} }

local CHECKED_A_SWEEP, HANDLERS_A_SWEEP = 100, 20
local HURRIED = 25 -- milliseconds until the next sweep, while tickets are known to be missing
-- How long a ticket may be off its queue before it counts as dropped, as by a stock worker that died.
local TICKET_PATIENCE = 10000

---@param task Task
local function reissue_if_dropped(task)
  local missed = task.extra.missed
  if not missed or missed.serial ~= task.serial or missed.since > call.now then
    task.extra.missed = { serial = task.serial, since = call.now }
  elseif call.now - missed.since > TICKET_PATIENCE then
    task.extra.missed = nil
    tickets.set(task, 'queued')
  end
  records.touch(task)
end

---@param task Task
---@param is_empty table<string, boolean> by queue, as far as it is known
---@return boolean was_cancelled
local function check_ticket(task, is_empty)
  local status = layout.status(layout.job_id(task.id, task.serial))
  if not status or status == 'canceled' then
    task.is_off_queue = true
    cancel_and_retry.cancel(task)
    return true
  end
  if task.ticket == 'queued' then
    local queue = layout.queue(tickets.route(task), task.priority)
    if is_empty[queue] == nil then is_empty[queue] = direct.call('LLEN', layout.queue_key(queue)) == 0 end
    if status ~= 'queued' or is_empty[queue] then reissue_if_dropped(task) end
  end
  return false
end

---Walks the ready and running tasks, a few in each sweep. One whose ticket someone has deleted is cancelled.
---@type Phase
local function check_tickets(_, outcome)
  local after, is_empty = hashes.get('meta', 'ticket_cursor'), {}
  local members = state_index.range({ 'running', unpack(state_index.WORKER) }, nil, CHECKED_A_SWEEP, after or nil)
  for _, id in ipairs(state_index.ids(members)) do
    local task = records.find(id) -- a check may have gone in an earlier phase
    local is_in_rq = task and not task.touched and (task.ticket == 'queued' or task.ticket == 'started')
    if task and is_in_rq and check_ticket(task, is_empty) then outcome.again = 0 end
    if task and sessions.was_stopped_by_rq(task) then
      sessions.finish(sessions.of_token(task.token), { problem = '' })
    end
  end
  local last = members[CHECKED_A_SWEEP] or false
  if last ~= after then hashes.set('meta', 'ticket_cursor', last) end
end

---A queue that is longer than its ready tasks may end in failed tickets that someone has requeued. One that is shorter
---has lost some, so the walk above speeds up.
---@type Phase
local function check_requeued(_, outcome)
  for _, handler in ipairs(direct.call('SRANDMEMBER', keys.named.queues, HANDLERS_A_SWEEP)) do
    for priority = 1, 3 do
      local key = layout.queue_key(layout.queue(handler, priority))
      local surplus = direct.call('LLEN', key) - queue_counts.of(handler).before[priority]
      if surplus < 0 and hashes.get('meta', 'ticket_cursor') then outcome.again = outcome.again or HURRIED end
      for _, job in
        ipairs(surplus > 0 and not budget.is_spent(500) and direct.call('LRANGE', key, -CHECKED_A_SWEEP, -1) or {})
      do
        local task = tickets.task(job)
        if task and task.ticket == 'failed' then
          writes.queue('LREM', key, -1, job)
          cancel_and_retry.requeue(task)
          outcome.again = 0
        end
      end
    end
  end
end

---What takes an operation of its own, or Python, is left to the caller.
---@type Phase
local function hand_out_chores(args, outcome)
  if args.does_chores and math.abs(call.now - hashes.counter('fired')) >= 1000 then
    hashes.set('meta', 'fired', call.clock)
  end
  if not call.automation then return end
  local requeued = direct.call('SRANDMEMBER', keys.named.requeued, CHECKED_A_SWEEP)
  for _, id in ipairs(requeued) do
    writes.batch('SREM', keys.named.requeued, id)
  end
  outcome.requeued = requeued[1] and requeued or nil
  if not args.does_chores then return end
  local expired, may_be_more = retention.take_expired()
  local due, next_tick = schedules.due()
  outcome.expired, outcome.due, outcome.next_tick = expired[1] and expired or nil, due[1] and due or nil, next_tick
  if may_be_more then outcome.next_tick = 1 end
end

---In: does_chores, from a process that stays. Out: again, the milliseconds until there is more to do, if that is known;
---requeued, the tasks to retry; and with does_chores, expired (to prune), due (schedules) and next_tick.
---@type Operation
sweep.operations.sweep = {
  phases = {
    function(_, outcome)
      clock_changes.mend()
      memory_pressure.measure()
      if timers.fire(timers.watch()) then outcome.again = 0 end
    end,
    function(_, outcome)
      if sessions.reap(timers.watch()) then outcome.again = 0 end
    end,
    check_tickets,
    check_requeued,
    hand_out_chores,
  },
  closes_each_phase = true,
  is_quiet = true,
  reply = function(outcome)
    outcome.again = outcome.again or timers.next_in()
    return outcome
  end,
}

return sweep
