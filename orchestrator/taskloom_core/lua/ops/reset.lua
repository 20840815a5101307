-- Sends tasks back: retries, resets, and the check that reopening pulls nothing from under started work.
local resets = {}

local visitors = steps.visitors

function visitors.refuse_started(task, id)
  if steps.marked('reset', task.id) or steps.marked('doomed', task.id) or not steps.mark('checked', task.id) then return end
  if states.has_started(task) or task.more.expanded then
    call.refuse('conflict', records.label(records.find(id)) .. " can't be reopened: " .. records.label(task)
      .. ' depends on it and is ' .. task.state .. '. Reset it with resetDependents to redo both.')
  end
  steps.each('children', task.id, 'refuse_started', id)
end

-- Visits the dependents of every completed task that would reopen along with this one.
local function each_reopened(task, visitor)
  while task and steps.mark('reopened', task.id) do
    if task.state == 'completed' then steps.each('dependents', task.id, visitor, task.id) end
    task = records.parent(task)
  end
end

function visitors.guard(task)
  each_reopened(task, 'refuse_started')
end

-- Makes a failed, cancelled or completed task available again. Call `guard` in an earlier phase.
function resets.retry(task)
  attempts.clear(task)
  states.transition(task, 'pending')
  states.revive(task)
  states.offer(task)
end

function visitors.retry(task)
  if not task.more.counts then
    if task.state == 'failed' or task.state == 'cancelled' then resets.retry(task) end
  elseif task.state ~= 'completed' then
    if task.more.verdict == 'failed' then attempts.clear(task) end
    states.revive(task)
    states.recount(task)
    steps.each('children', task.id, 'retry')
  end
end

function visitors.collect(task)
  if not steps.collect('reset', task.id) then return end
  -- Subtasks that a handler returned belong to that attempt, and the next will return its own.
  steps.each('children', task.id, task.more.expanded and 'doom' or 'collect')
  if steps.operation.args.dependents then
    steps.each('dependents', task.id, 'collect')
    each_reopened(records.parent(task), 'collect')
  end
end

function visitors.reset(task)
  attempts.revoke(task, 'cancelled')
  attempts.clear(task, true)
  if task.more.expanded then
    lists.clear('children', task.id)
    family.make_leaf(task)
  end
  task.more.closed, task.more.reopened = nil, nil
  if not task.more.counts then states.transition(task, 'pending', true) end
  states.revive(task)
  states.recount(task)
  steps.report('reset', task.id)
end

visitors.offer = states.offer

local function each_collected(visitor)
  return function() steps.each('scratch', 'reset', visitor) end
end

-- In: id, dependents. Out: the ids reset and their count.
steps.operations.reset = {
  phases = {
    function(args) visitors.collect(records.get(args.id)) end,
    function(args)
      if not args.dependents then steps.each('scratch', 'reset', 'guard') end
      steps.each('scratch', 'doomed', 'check_doomed')
    end,
    deletes.cut,
    deletes.erase,
    each_collected('reset'),
    each_collected('offer'),
  },
  reply = function(outcome) return outcome.reset end,
}

return resets
