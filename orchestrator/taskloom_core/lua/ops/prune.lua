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

local MEMBERS_A_PAGE = 500

-- Whether a task that has no parent ended `older_than` ago or more, in a way that is to be pruned.
local function is_prunable(top, args)
  if top.changed + args.older_than > call.now then return false end
  if top.state ~= 'failed' then return top.state == 'completed' or top.state == 'cancelled' end
  -- Part of a failed group may still wait for work elsewhere, and run when that is done.
  return args.failed and (not top.more.group or views.reads.status({ group = top.more.group, brief = true }).outcome == 'failed')
end

-- In: older_than, failed, after. Out: the ids of some main tasks, and tasks in no group, that are old enough to
-- prune, newest first; and `after` if there may be more.
function views.reads.prunable(args)
  local names = args.failed and { 'completed', 'cancelled', 'failed', 'failed:container' } or { 'completed', 'cancelled' }
  local members, reply = lanes.range(names, nil, MEMBERS_A_PAGE, args.after, true), { ids = {} }
  for _, member in ipairs(members) do
    local group, root = string.match(member, '^(%a(%d+))')
    if group ~= reply.after then
      if reply.after and call.spent > call.budget then break end
      reply.after = group
      if is_prunable(records.find(root), args) then table.insert(reply.ids, root) end
    end
  end
  return reply
end

function steps.visitors.note_dependent(dependent)
  if dependent.root ~= steps.operation.args.id and steps.mark('needs:', dependent.root) then
    table.insert(steps.operation.outcome.needed_by, dependent.root)
  end
end

function steps.visitors.check_pruned(task)
  steps.operation.outcome.count = steps.operation.outcome.count + 1
  steps.each('dependents', task.id, 'note_dependent')
end

local function unless_spared(phase)
  return function(args, outcome)
    if not args.pretend and #outcome.needed_by == 0 then phase() end
  end
end

-- In: id, older_than, failed, and pretend for a dry run.
-- Deletes a group, or a task in none, that ended that long ago, unless any other task depends on it.
-- Out: count, which is 0 if it is not to be pruned; group, its name; needed_by, the roots of those other tasks.
steps.operations.prune = {
  phases = {
    function(args, outcome)
      local top = records.find(args.id)
      outcome.count, outcome.needed_by = 0, {}
      if not top or top.parent ~= '' or not is_prunable(top, args) then return end
      outcome.group = top.more.group
      steps.visitors.doom(top)
    end,
    function() steps.each('scratch', 'doomed', 'check_pruned') end,
    unless_spared(deletes.cut),
    unless_spared(deletes.erase),
  },
  reply = function(outcome) return { count = outcome.count, group = outcome.group, needed_by = outcome.needed_by } end,
}
