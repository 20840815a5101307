-- Mending and pruning.

-- In: ids. Brings those tasks' states and tickets in line with their records, once those have been corrected.

function steps.actions.mend(id)
  local task = records.find(id)
  if not task then return end
  if task.more.counts then return states.recount(task) end
  if task.state == 'ready' or task.state == 'scheduled' and task.waits > 0 then
    states.transition(task, 'pending')
  elseif task.ticket == 'queued' then
    tickets.set(task, '')
    records.touch(task)
  elseif task.ticket == 'started' and not rq.status(rq.job_id(id, task.serial)) then
    attempts.release(task, 'interrupted')
  end
  states.offer(task)
end

steps.operations.mend = {
  phases = { function(args)
    for _, id in ipairs(args.ids) do
      steps.push('mend', id)
    end
  end },
}

-- In: id, older_than; and for a dry run, pretend: the main tasks of the groups that would already be gone.
-- Deletes a group that finished that long ago. It is refused if any other task depends on one of its own.
-- Out: count, which is 0 for a group that is not finished or not old enough.

function steps.visitors.refuse_dependent(dependent, id)
  if not steps.marked('gone', dependent.root) then steps.visitors.refuse_survivor(dependent, id) end
end

function steps.visitors.check_pruned(task)
  steps.operation.outcome.count = steps.operation.outcome.count + 1
  steps.each('dependents', task.id, 'refuse_dependent', task.id)
end

local function unless_pretending(phase)
  return function(args)
    if not args.pretending then phase() end
  end
end

steps.operations.prune = {
  phases = {
    function(args, outcome)
      local main = records.get(args.id)
      outcome.count, args.pretending = 0, args.pretend and true
      if main.state ~= 'completed' and main.state ~= 'cancelled' or main.changed + args.older_than > call.now then return end
      for _, id in ipairs(args.pretend or {}) do
        steps.mark('gone', id)
      end
      args.pretend = nil
      steps.visitors.doom(main)
    end,
    function() steps.each('scratch', 'doomed', 'check_pruned') end,
    unless_pretending(deletes.cut),
    unless_pretending(deletes.erase),
  },
  reply = function(outcome) return { count = outcome.count } end,
}
