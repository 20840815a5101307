-- Plans that are submitted by the clock. Python works out when each is next due, and submits it with that tick. The
-- tick is taken in the same operation as the plan is stored, so each makes one run however many processes try.
--
-- The hash `schedules` has each one's state, `schedule_plans` what Python needs to run it, and `schedule_times` when
-- it is due. The list `runs:NAME` has its main tasks, oldest first.
local automation = require('model.automation')
local budget = require('runtime.budget')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local direct = require('runtime.direct')
local event_stream = require('runtime.event_stream')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local records = require('model.records')
local status = require('reads.status')
local writes = require('runtime.writes')

---@class Schedule
---@field timing string JSON of its cron or interval, and its zone
---@field version string a digest of its entry in `schedule_plans`
---@field due integer
---@field overlaps boolean
---@field keep integer
---@field from_file boolean
---@field checkout? string
---@field last_run? string its main task
---@field last_at? integer
---@field error? string why its last tick made no run
---@field skipped_at? integer when a tick last found the run before still going

local schedules = { operations = {}, reads = {} }

local A_SWEEP, PRUNED_A_TICK = 20, 20
local IS_UNDER_WAY = { running = true, waiting = true }

---@param name string
---@return Schedule?
local function find(name) return hashes.get('schedules', name) and hashes.decode('schedules', name) or nil end

---@param name string
---@param schedule Schedule
local function save(name, schedule)
  hashes.set('schedules', name, cjson.encode(schedule))
  writes.batch('ZADD', keys.named.schedule_times, numbers.text(schedule.due), name)
  event_stream.announce('schedules')
end

---@param name string
function schedules.remove(name)
  hashes.set('schedules', name, false)
  hashes.set('schedule_plans', name, false)
  writes.batch('ZREM', keys.named.schedule_times, name)
  writes.batch('DEL', '', keys.of('runs', name))
  event_stream.announce('schedules')
end

---@param name string
---@return Schedule
local function get(name)
  local schedule = find(name)
  if not schedule then call.refuse('not_found', 'There is no schedule "' .. name .. '" in this workspace.') end
  return schedule --[[@as Schedule]]
end

---Checks the tick that comes with a plan. If no run is to be made, it does what there is to do, and says why.
---@param tick {name: string, version: string, due?: integer, next?: integer} With no `due`, it was asked for by hand.
---@return 'taken'|'overlap'|nil
function schedules.check_tick(tick)
  local schedule = tick.due and find(tick.name) or not tick.due and get(tick.name)
  if not schedule or tick.due and (schedule.due ~= tick.due or schedule.version ~= tick.version) then return 'taken' end
  local last = not schedule.overlaps and schedule.last_run and records.find(schedule.last_run)
  if not (last and IS_UNDER_WAY[status.outcome(last)]) then return nil end
  if tick.next then
    schedule.due, schedule.skipped_at = tick.next, call.now
    save(tick.name, schedule)
  end
  return 'overlap'
end

---@param tick table
---@param main_id string
---@return string? checkout
function schedules.take_tick(tick, main_id)
  local schedule = get(tick.name)
  schedule.due, schedule.last_run, schedule.last_at = tick.next or schedule.due, main_id, call.now
  schedule.error = nil
  save(tick.name, schedule)
  writes.queue('RPUSH', keys.of('runs', tick.name), main_id)
  return schedule.checkout
end

---For the sweep of a process that fires schedules.
---@return string[] names those that are due
---@return integer? next_in
function schedules.due()
  if not (call.automation and call.automation.has_schedules) then return {} end
  local key = keys.named.schedule_times
  local coming = direct.call('ZRANGEBYSCORE', key, '(' .. call.clock, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  return direct.call('ZRANGEBYSCORE', key, '-inf', call.clock, 'LIMIT', 0, A_SWEEP), coming and coming - call.now
end

---In: name, plan, schedule (without what its runs add), checkout, and only_if_new. One whose timing is the same as
---before stays due when it was, so that a tick which is owed is not lost.
---@type Operation
schedules.operations.set_schedule = {
  phases = {
    function(args, outcome)
      local schedule, before = args.schedule, find(args.name)
      outcome.is_new = not before
      if before and args.only_if_new then return end
      if not before and direct.call('HLEN', keys.named.schedules) >= args.most then
        call.refuse('invalid', 'A workspace can have ' .. args.most .. ' schedules. Remove one first.')
      end
      if before then
        schedule.last_run, schedule.last_at, schedule.skipped_at = before.last_run, before.last_at, before.skipped_at
        if before.timing == schedule.timing then schedule.due = before.due end
      end
      schedule.checkout = checkouts.register(args.checkout)
      hashes.set('schedule_plans', args.name, args.plan)
      automation.set('has_schedules', true)
      save(args.name, schedule)
      writes.ring('timer')
    end,
  },
}

---In: tick, error. Passes over a tick whose plan was refused.
---@type Operation
schedules.operations.miss_tick = {
  phases = {
    function(args)
      local schedule = find(args.tick.name)
      if not schedule or schedule.due ~= args.tick.due then return end
      schedule.due, schedule.error = args.tick.next, args.error
      save(args.tick.name, schedule)
    end,
  },
}

---In: name, and only_from_file.
---@type Operation
schedules.operations.remove_schedule = {
  is_never_repeated = true,
  phases = {
    function(args, outcome)
      outcome.removed = args.only_from_file and (find(args.name) or {}).from_file
        or not args.only_from_file and get(args.name) ~= nil
      if outcome.removed then schedules.remove(args.name) end
    end,
  },
}

---In: name. Forgets those of its oldest runs that are gone. Out: ids, some that are past the number that it keeps.
---@type Operation
schedules.operations.surplus_runs = {
  phases = {
    function(args, outcome)
      local key, schedule = keys.of('runs', args.name), find(args.name)
      local surplus = schedule and direct.call('LLEN', key) - schedule.keep or 0
      outcome.ids = {}
      for _, id in ipairs(surplus > 0 and direct.call('LRANGE', key, 0, surplus - 1) or {}) do
        if #outcome.ids == PRUNED_A_TICK or budget.is_spent() then break end
        local main = records.find(id)
        if not main then
          writes.queue('LREM', key, 1, id)
        elseif not IS_UNDER_WAY[status.outcome(main)] then
          table.insert(outcome.ids, id)
        end
      end
    end,
  },
}

---In: name. Out: its state and plan, or neither; now.
function schedules.reads.schedule(args)
  return { schedule = find(args.name), plan = hashes.get('schedule_plans', args.name) or nil, now = call.now }
end

---In: names. Out: schedules, as many as the budget allows, with how each one's last run stands; now; and fired, when a
---process last looked for due ones.
function schedules.reads.schedules(args)
  local found = {}
  for i, name in ipairs(args.names) do
    if i > 1 and budget.is_spent() then break end
    local schedule = find(name)
    local last = schedule and schedule.last_run and records.find(schedule.last_run)
    found[i] = { name = name, schedule = schedule, last_group = last and last.extra.group or nil }
    found[i].last_outcome = last and status.outcome(last) or nil
  end
  return { schedules = found, now = call.now, fired = hashes.counter('fired') }
end

return schedules
