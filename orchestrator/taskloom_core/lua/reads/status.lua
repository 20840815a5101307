-- How a group, or some chosen tasks, stand.
local status = {}

local SAMPLE = 20

-- Counts by state, and by lane. A main task is not one of its group's subtasks.
function status.count(main)
  local by_state, by_lane = {}, {}
  for state, names in pairs(lanes.OF_STATE) do
    local total = main and main.state == state and -1 or 0
    for _, lane in ipairs(names) do
      by_lane[lane] = lanes.count(lane, main and main.id)
      total = total + by_lane[lane]
    end
    by_state[state] = total
  end
  return by_state, by_lane
end

local function total(by_lane, names)
  return by_lane[names[1]] + by_lane[names[2]] + by_lane[names[3]]
end

-- Returns the outcome and what lies behind it.
local function group_outcome(main, by_lane)
  local found = causes.none()
  if main.state == 'completed' or main.state == 'cancelled' then return main.state, found end
  if by_lane.running + by_lane.scheduled + total(by_lane, lanes.WORKER) > 0 then return 'running', found end
  if by_lane['pending:outside'] > 0 then causes.trace(found, causes.sample({ 'pending:outside' }, main.id, 50)) end
  if #found.moving > 0 then return 'running', found end
  if #found.waiting + by_lane.verifying + total(by_lane, lanes.AGENT) > 0 then return 'waiting', found end
  if main.state == 'failed' then return 'failed', found end
  if #found.stuck > 0 or by_lane.cancelled > 0 and by_lane.pending > 0 then return 'stalled', found end
  return 'waiting', causes.trace(found, { main })
end

-- The handlers of some ready tasks that no live worker may run, each as {handler, path}. The path is that of the
-- task's checkout, if the handler has workers elsewhere.
local function unserved(tasks)
  local found, seen = {}, {}
  for _, task in ipairs(tasks) do
    local handler, checkout = task.handler, checkouts.of(task)
    local name = checkouts.qualify(handler, checkout or '')
    if task.ticket == 'queued' and not seen[name] then
      seen[name] = true
      local is_served = rq.listeners(rq.queue(tickets.route(task), task.priority), 1) > 0
      if checkout and not (is_served and task.more.aside) then
        is_served = crew.workers_for(handler, checkout, 1, task.more.aside) > 0
      end
      if not is_served then
        local is_elsewhere = checkout and crew.workers_for(handler, nil, 1) > 0
        found[#found + 1] = { handler, is_elsewhere and checkouts.describe(checkout).path or nil }
      end
    end
  end
  return found
end

-- Whether `rq suspend` holds back any of these tasks or, given a main task, any of its group's.
local function is_held_back(tasks, main)
  if not rq.is_suspended() then return nil end
  local own = main and causes.sample(lanes.WORKER, main.id, 1) or {}
  local due = main and causes.sample({ 'scheduled' }, main.id, SAMPLE) or {}
  for _, some in ipairs({ tasks, own, due }) do
    for _, task in ipairs(some) do
      if task.handler ~= '' and task.state ~= 'running' then return true end
    end
  end
end

local function explain(reply, found, ready)
  reply.waiting, reply.stuck = views.map(found.waiting, views.card), views.map(found.stuck, views.card)
  reply.unserved = unserved(ready)
end

local function of_group(args)
  local main = records.group(args.group)
  local counts, by_lane = status.count(main)
  local outcome, found = group_outcome(main, by_lane)
  local reply = { group_id = main.more.group, main_id = main.id, outcome = outcome, counts = counts }
  reply.outside = by_lane['pending:outside'] > 0
  reply.suspended = outcome == 'running' and is_held_back(found.moving, main) or nil
  if args.brief then return reply end
  if outcome ~= 'completed' and outcome ~= 'cancelled' then
    causes.of_group(found, main.id, { 'waiting', 'stuck' })
    -- A rejected container has nothing failed in it, and may be under a whole chain of failed ones.
    for _, task in ipairs(causes.sample({ 'failed:container' }, main.id, MOST_DEPTH + 1)) do
      if task.more.verdict == 'failed' and not found.seen[task.id] and #found.stuck < SAMPLE then
        table.insert(found.stuck, task)
      end
    end
    local ready = causes.sample(lanes.WORKER, main.id, SAMPLE)
    for _, task in ipairs(found.moving) do
      ready[#ready + 1] = task
    end
    explain(reply, found, ready)
  end
  local page = queries.page({ limit = args.limit, after = args.after, without = lanes.member(main.id, main.id) }, main.id)
  reply.main_task, reply.rows, reply.after = views.task(main), page.rows, page.after
  return reply
end

local function of_tasks(args)
  local tasks, counts = views.map(args.ids, records.get), {}
  for _, task in ipairs(tasks) do
    counts[task.state] = (counts[task.state] or 0) + 1
  end
  local reply = { counts = counts, outside = true, rows = views.map(tasks, views.row) }
  local found = causes.trace(causes.none(), { unpack(tasks) })
  reply.outcome = counts.completed == #tasks and 'completed' or #found.moving > 0 and 'running'
    or #found.waiting > 0 and 'waiting' or counts.failed and 'failed'
    or (counts.completed or 0) + (counts.cancelled or 0) == #tasks and 'cancelled' or 'stalled'
  reply.suspended = is_held_back(found.moving)
  explain(reply, found, found.moving)
  return reply
end

-- In: group or ids; limit and after for the rows; brief for only the outcome and counts.
function views.reads.status(args)
  local reply = args.group and of_group(args) or of_tasks(args)
  reply.event = events.latest()
  return reply
end

function views.reads.counts()
  return (status.count(nil))
end

-- In: id. Out: a version that changes when a container's result can have: it finished again, or lost a subtask.
function views.reads.result_version(args)
  local task = records.get(args.id)
  local counts = status.count(records.find(task.root))
  return { version = call.digits(task.changed) .. ' ' .. counts.completed .. ' ' .. counts.cancelled }
end

-- In: limit, after. Out: the workspace's counts, and a page of its groups, newest first.
function views.reads.overview(args)
  local members, groups = lanes.range({ 'groups' }, nil, args.limit + 1, args.after, true), {}
  local reply = { counts = status.count(nil), groups = groups }
  for i, id in ipairs(lanes.ids(members)) do
    if i > args.limit or i > 1 and call.spent > call.budget + 1000 then
      reply.after = members[i - 1]
      break
    end
    local main = records.find(id)
    local counts, by_lane = status.count(main)
    call.spent = call.spent + 10
    local outcome, found = group_outcome(main, by_lane)
    groups[i] = { main_task = views.card(main), counts = counts, outcome = outcome }
    groups[i].suspended = outcome == 'running' and is_held_back(found.moving, main) or nil
  end
  return reply
end

return status
