-- The state machine: the one table, the one function that changes a state, and what follows from it.
local states = {}

local MOVES = {
  pending = { ready = true, scheduled = true, cancelled = true },
  scheduled = { ready = true, pending = true, cancelled = true },
  ready = { running = true, pending = true, completed = true, verifying = true, failed = true, scheduled = true, cancelled = true },
  running = { completed = true, verifying = true, failed = true, scheduled = true, ready = true, cancelled = true },
  verifying = { completed = true, failed = true, cancelled = true },
  completed = { ready = true, pending = true, verifying = true },
  failed = { ready = true, pending = true },
  cancelled = { ready = true, pending = true },
}

local WAY_OUT = {
  scheduled = 'Set it to ready first, or wait for its time.',
  running = 'Someone has already started it.',
  verifying = 'Its work is done and awaits a verdict.',
  completed = 'Reset it to do it again.',
  failed = 'Retry it first, or delete it.',
  cancelled = 'Retry it first.',
}

function states.require(task, to)
  if not MOVES[task.state][to] then
    call.refuse('conflict', records.label(task) .. ' is ' .. task.state .. ", so it can't be set to " .. to .. '. '
      .. (WAY_OUT[task.state] or ''))
  end
end

function states.has_started(task)
  local state = task.state
  return state == 'running' or state == 'verifying' or state == 'completed' or state == 'failed'
end

function states.drop_verdict(task)
  task.more.verdict, task.more.erred = nil, nil
  tables.set('verdict_notes', task.id, false)
  tables.set('error', task.id, false)
end

-- A container's verdict, and its completion by hand, stand only for the work that was in it then.
-- If they outlasted that, it could complete again while blocked.
local function drop_outdated(task)
  if task.more.cancelled or not records.children_done(task) then task.more.closed = nil end
  if task.more.verdict and not records.children_done(task) then states.drop_verdict(task) end
end

-- Carries a change of standing up through the containers. Their counts change at once; their states
-- follow when the phase's other steps are done, so none completes on a half-made change.
function states.recount(task)
  while task do
    if task.more.counts then
      if (task.more.closed or task.more.verdict) and not steps.operation.args.restoring then drop_outdated(task) end
      -- One that is running, with work still open in it, most often stays so.
      if not task.unsettled and not (task.state == 'running' and task.more.counts.running > 0 and not task.more.cancelled) then
        task.unsettled = true
        steps.later('settle', task.id)
      end
    end
    local before, standing = task.standing, records.standing(task)
    if standing == before then return end
    task.standing = standing
    task = records.parent(task)
    if task then
      local counts = task.more.counts
      counts[before], counts[standing] = counts[before] - 1, counts[standing] + 1
      records.touch(task)
    end
  end
end

-- Work inside a cancelled container has come back to life, so the container does too.
function states.revive(task)
  while task do
    if task.more.cancelled then
      task.more.cancelled = nil
      records.touch(task)
      states.recount(task)
    end
    task = records.parent(task)
  end
end

-- `forced` is for resets and for containers, which are outside the table.
-- Indexes, the ticket and the event are written from the record when the call ends.
function states.transition(task, to, forced)
  local from = task.state
  if not forced and not MOVES[from][to] then states.require(task, to) end
  task.state, task.changed, task.due = to, call.now, 0
  records.touch(task)
  if task.handler ~= '' and not task.more.counts then
    local ticket = ''
    if to == 'ready' then
      ticket = 'queued'
    elseif to == 'running' and task.token ~= '' then
      ticket = task.stock and 'stock' or 'started'
    elseif to == 'failed' and (task.ticket == 'started' or task.ticket == 'stock') then
      ticket = 'failed'
    end
    tickets.set(task, ticket)
  end
  if to == 'completed' then
    steps.each('dependents', task.id, 'shift', -1)
  elseif from == 'completed' then
    steps.each('dependents', task.id, 'shift', 1)
    states.revive(records.parent(task))
  end
  if not task.more.counts then states.recount(task) end
end

function states.schedule(task, due)
  states.transition(task, 'scheduled')
  task.due = due
end

-- Moves a pending task on if nothing holds it back. Returns whether it moved.
function states.offer(task)
  if task.state ~= 'pending' or task.waits > 0 or task.more.counts then return false end
  local not_before = task.more.not_before
  if not_before and not_before > call.now then states.schedule(task, not_before) else states.transition(task, 'ready') end
  return true
end

-- Changes the number of things that a task waits for, blocking or releasing it and its children.
function steps.visitors.shift(task, change)
  local was_blocked = task.waits > 0
  task.waits = task.waits + change
  records.touch(task)
  if was_blocked == (task.waits > 0) then return end
  if task.more.counts then
    steps.each('children', task.id, 'shift', was_blocked and -1 or 1)
    states.recount(task)
  elseif was_blocked then
    if states.offer(task) then steps.report('unblocked', task.id) end
  elseif task.state == 'ready' or task.state == 'scheduled' then
    task.token = ''
    states.transition(task, 'pending')
  end
end

function steps.actions.settle(id)
  local task = records.find(id)
  if not task or not task.more.counts then return end
  task.unsettled = false
  local state = task.standing
  if state == 'running' and records.children_done(task) then
    state = 'verifying'
  elseif state == 'ready' or state == 'paused' then
    state = (state == 'paused' and task.waits == 0) and 'running' or 'pending'
  end
  if state ~= task.state then
    states.transition(task, state, true)
    if state == 'completed' then steps.report('auto_completed', id) end
  end
end

return states
