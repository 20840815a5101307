-- How a group, or some chosen tasks, stand.
local blockers = require('model.blockers')
local budget = require('runtime.budget')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local constants = require('constants')
local event_stream = require('runtime.event_stream')
local handlers = require('reads.handlers')
local holds = require('model.holds')
local message_names = require('model.message_names')
local layout = require('rq.layout')
local lists = require('reads.lists')
local rate_limits = require('model.rate_limits')
local records = require('model.records')
local state_index = require('model.state_index')
local states = require('model.states')
local task_views = require('reads.task_views')
local tickets = require('rq.tickets')

local status = { reads = {} }

local SAMPLE = 20
local WORKER, map = state_index.WORKER, task_views.map

---Counts a group's tasks, less its main task, or the workspace's.
---@param main? Task
---@return table<State, integer> by_state
---@return table<string, integer> by_lane
function status.count(main)
  local by_state, by_lane = {}, {}
  for state, lanes in pairs(state_index.LANES_OF) do
    local total = main and main.state == state and -1 or 0
    for _, lane in ipairs(lanes) do
      by_lane[lane] = state_index.count(lane, main and main.id)
      total = total + by_lane[lane]
    end
    by_state[state] = total
  end
  return by_state, by_lane
end

---@param by_lane table<string, integer>
---@param force Force
---@return boolean
local function has_any(by_lane, force)
  for _, lane in ipairs(blockers.LANES_OF[force]) do
    if by_lane[lane] > 0 then return true end
  end
  return false
end

---@param main Task
---@param by_lane table<string, integer>
---@return string outcome
---@return Causes
local function outcome_of(main, by_lane)
  local causes = blockers.no_causes()
  if states.is_closed[main.state] then return main.state, causes end
  if has_any(by_lane, 'moving') then return 'running', causes end
  if by_lane['pending:outside'] > 0 then blockers.trace(causes, blockers.sample({ 'pending:outside' }, main.id, 50)) end
  -- What follows a skipped task may wait, through it, for another group.
  if by_lane.skipped > 0 and by_lane.pending > 0 then
    blockers.trace(causes, blockers.sample({ 'pending' }, main.id, 50))
  end
  if causes.moving[1] then return 'running', causes end
  if causes.waiting[1] or has_any(by_lane, 'waiting') then return 'waiting', causes end
  if main.state == 'failed' then return 'failed', causes end
  if causes.stuck[1] or by_lane.cancelled > 0 and by_lane.pending > 0 then return 'stalled', causes end
  return 'waiting', blockers.trace(causes, { main })
end

---@param main Task
---@return string
function status.outcome(main) return (outcome_of(main, select(2, status.count(main)))) end

---The handlers of some ready tasks that no live worker may run, each as {handler, path}. The path is that of the
---task's checkout, if the handler has workers elsewhere.
---@param tasks Task[]
---@return string[][]
local function unserved(tasks)
  local found, seen = {}, {}
  for _, given in ipairs(tasks) do
    local task = given.extra.check_task and records.get(given.extra.check_task) or given
    local handler, checkout, is_aside = task.handler, checkouts.of(task), task.extra.aside ~= nil
    local name = checkouts.qualify(handler, checkout or '')
    if task.ticket == 'queued' and not seen[name] then
      seen[name] = true
      local is_served = layout.listeners(layout.queue(tickets.route(task), task.priority), 1) > 0
      if checkout and not (is_served and is_aside) then
        is_served = handlers.workers_for(handler, checkout, 1, is_aside) > 0
      end
      if not is_served then
        local is_elsewhere = checkout and handlers.workers_for(handler, nil, 1) > 0
        found[#found + 1] = { handler, is_elsewhere and checkouts.describe(checkout or '').path or nil }
      end
    end
  end
  return found
end

---Whether `rq suspend` holds back any of these tasks or, given a main task, any of its group's.
---@param tasks Task[]
---@param main? Task
---@return true?
local function is_suspended(tasks, main)
  if not layout.is_suspended() then return nil end
  local ready, scheduled =
    main and blockers.sample(WORKER, main.id, 1), main and blockers.sample({ 'scheduled' }, main.id, SAMPLE)
  for _, some in ipairs({ tasks, ready, scheduled }) do
    for _, task in ipairs(some) do
      if task.handler ~= '' and states.is_offered[task.state] then return true end
    end
  end
  return nil
end

---@param reply table
---@param causes Causes
---@param ready Task[]
local function explain(reply, causes, ready)
  reply.waiting, reply.stuck, reply.unserved =
    map(causes.waiting, task_views.card), map(causes.stuck, task_views.card), unserved(ready)
  local held, is_limit_named = {}, {}
  for _, task in ipairs(causes.waiting) do
    if task.extra.held_by then held[#held + 1] = message_names.of(task) .. " can't start: " .. holds.explain(task) end
  end
  for _, task in ipairs(ready) do
    local limit = task.extra.parked and task.extra.parked.allowance
      or task.state == 'ready'
        and call.limits[task.handler]
        and rate_limits.allowance(task.handler) <= 0
        and task.handler
    if limit and not is_limit_named[limit] then
      local why = holds.explain(task) or string.format('it waits its turn under the limit "%s".', limit)
      is_limit_named[limit], held[#held + 1] = true, message_names.of(task) .. " can't start: " .. why
    end
  end
  reply.held = held[1] and held or nil
end

---@param reply table
---@param main Task
---@param causes Causes
local function explain_group(reply, main, causes)
  blockers.sample_group(causes, main.id, { 'waiting', 'stuck' })
  -- A rejected container has nothing failed in it, and may be under a whole chain of failed ones.
  for _, task in ipairs(blockers.sample({ 'failed:container' }, main.id, constants.MOST_DEPTH + 1)) do
    local is_rejected = task.extra.verdict == 'failed' or task.extra.checked == 'failed'
    if is_rejected and not causes.seen[task.id] then blockers.add(causes, 'stuck', task) end
  end
  local ready = blockers.sample(WORKER, main.id, SAMPLE)
  local limited, running =
    blockers.sample({ 'pending:limit' }, main.id, 3), blockers.sample({ 'running' }, main.id, SAMPLE)
  for _, some in ipairs({ causes.moving, limited, running }) do
    for _, task in ipairs(some) do
      ready[#ready + 1] = task
    end
  end
  explain(reply, causes, ready)
end

---@param args table
---@return table
local function of_group(args)
  local main = records.group(args.group)
  local counts, by_lane = status.count(main)
  local outcome, causes = outcome_of(main, by_lane)
  local reply = { group_id = main.extra.group, main_id = main.id, outcome = outcome, counts = counts }
  reply.outside = by_lane['pending:outside'] > 0 or by_lane.skipped > 0
  reply.suspended = outcome == 'running' and is_suspended(causes.moving, main) or nil
  if args.brief then return reply end
  if not states.is_closed[main.state] then explain_group(reply, main, causes) end
  local page =
    lists.page({ limit = args.limit, after = args.after, without = state_index.member(main.id, main.id) }, main.id)
  reply.main_task, reply.rows, reply.after = task_views.whole(main), page.rows, page.after
  return reply
end

---@param args table
---@return table
local function of_tasks(args)
  local tasks, counts = map(args.ids, records.get), {}
  for _, task in ipairs(tasks) do
    counts[task.state] = (counts[task.state] or 0) + 1
  end
  local reply = { counts = counts, outside = true, rows = map(tasks, task_views.row) }
  local causes = blockers.trace(blockers.no_causes(), { unpack(tasks) })
  local finished = (counts.completed or 0) + (counts.skipped or 0)
  reply.outcome = counts.skipped == #tasks and 'skipped'
    or finished == #tasks and 'completed'
    or causes.moving[1] and 'running'
    or causes.waiting[1] and 'waiting'
    or counts.failed and 'failed'
    or finished + (counts.cancelled or 0) == #tasks and 'cancelled'
    or 'stalled'
  reply.suspended = is_suspended(causes.moving)
  explain(reply, causes, causes.moving)
  return reply
end

---In: group or ids; limit and after for the rows; brief for only the outcome and counts.
function status.reads.status(args)
  local reply = args.group and of_group(args) or of_tasks(args)
  reply.event = event_stream.latest()
  return reply
end

function status.reads.counts() return (status.count()) end

---In: limit, after. Out: the workspace's counts, and a page of its groups, newest first.
function status.reads.overview(args)
  local members, groups = state_index.range({ 'groups' }, nil, args.limit + 1, args.after, true), {}
  local reply = { counts = status.count(), groups = groups }
  for i, id in ipairs(state_index.ids(members)) do
    if i > args.limit or i > 1 and budget.is_spent(500) then
      reply.after = members[i - 1]
      break
    end
    local main = records.get(id)
    local counts, by_lane = status.count(main)
    local outcome, causes = outcome_of(main, by_lane)
    local suspended = outcome == 'running' and is_suspended(causes.moving, main) or nil
    groups[i] = { main_task = task_views.card(main), counts = counts, outcome = outcome, suspended = suspended }
  end
  return reply
end

return status
