-- Deletes a task and all that is under it.
local deletes = {}

function steps.visitors.doom(task)
  if steps.collect('doomed', task.id) then steps.each('children', task.id, 'doom') end
end

function steps.visitors.refuse_survivor(dependent, id)
  if steps.marked('doomed', dependent.id) then return end
  call.refuse('conflict', records.label(dependent) .. ' depends on ' .. records.label(records.find(id))
    .. ', which this would delete. Remove that dependency first'
    .. (steps.operation.name == 'delete' and ', or pass force.' or '.'))
end

function steps.visitors.check_doomed(task)
  steps.each('dependents', task.id, 'refuse_survivor', task.id)
end

local function refuse_needed(dependent)
  call.refuse('conflict', records.label(dependent) .. ' has not completed, and needs the result of '
    .. records.label(records.find(steps.operation.args.id)) .. '. Wait for it, or pass force.')
end

function steps.visitors.refuse_unfinished(dependent)
  if dependent.state ~= 'completed' then refuse_needed(dependent) end
end

function steps.visitors.refuse_referring(dependent, id)
  for _, source in ipairs(dependent.state ~= 'completed' and texts.sources(dependent) or {}) do
    if source == id then refuse_needed(dependent) end
  end
end

-- Dependents are given a task's result, and so are those of its containers, as part of theirs.
local function check_result(task)
  if not tables.get('result', task.id) then return steps.each('dependents', task.id, 'refuse_referring', task.id) end
  while task do
    steps.each('dependents', task.id, 'refuse_unfinished')
    task = records.parent(task)
  end
end

-- Drops every doomed id from a surviving task's list, in one pass however many there are.
function steps.actions.tidy(list, id, number)
  local text, more = lists.page(list, id, number)
  if more then steps.push('tidy', list, id, number + 1) end
  lists.replace_page(list, id, number, (string.gsub(text, ' (%d+)', function(other)
    return steps.marked('doomed', other) and '' or nil
  end)))
end

local OPPOSITE = { dependencies = 'dependents', dependents = 'dependencies' }

function steps.actions.cut_edges(list, id, number, releases)
  local text, more = lists.page(list, id, number)
  if more then steps.push('cut_edges', list, id, number + 1, releases) end
  for other in string.gmatch(text, '%d+') do
    call.spent = call.spent + 0.1
    if not steps.marked('doomed', other) then
      if steps.mark(list, other) then steps.push('tidy', OPPOSITE[list], other, 1) end
      if releases then steps.visitors.shift(records.find(other), -1) end
    end
  end
end

function steps.visitors.cut(task)
  if tables.get('dependencies', task.id) then steps.push('cut_edges', 'dependencies', task.id, 1, false) end
  if tables.get('dependents', task.id) then steps.push('cut_edges', 'dependents', task.id, 1, task.state ~= 'completed') end
end

function steps.visitors.erase(task)
  local id = task.id
  tickets.set(task, '')
  texts.delete(task)
  for _, list in ipairs({ 'dependencies', 'dependents', 'children' }) do
    lists.clear(list, id)
  end
  if task.more.group then
    tables.set('groups', task.more.group, false)
    tables.set('fingerprints', id, false)
    call.batch('ZREM', lanes.key('groups'), lanes.member(id, id))
  end
  task.state, task.token, task.due = 'deleted', '', 0
  records.touch(task)
  steps.report('deleted', id)
end

function deletes.cut()
  steps.each('scratch', 'doomed', 'cut')
end

function deletes.erase()
  steps.each('scratch', 'doomed', 'erase')
end

-- In: id, force. Out: deleted, unblocked, auto_completed.
steps.operations.delete = {
  phases = {
    function(args)
      local task = records.get(args.id)
      if not args.force and task.more.counts and family.size(task) > 0 then
        call.refuse('conflict', records.label(task) .. ' has subtasks. Pass force to delete it with all of them.')
      end
      steps.visitors.doom(task)
    end,
    function(args)
      if args.force then return end
      local task = records.find(args.id)
      if task.state == 'completed' then check_result(task) else steps.visitors.check_doomed(task) end
    end,
    inheritance.trace,
    inheritance.check_size,
    function(args) positions.check(records.find(args.id)) end,
    inheritance.hand_over,
    deletes.cut,
    function(args)
      family.detach(records.find(args.id))
    end,
    deletes.erase,
  },
  reply = function(outcome, args)
    outcome.id = args.id
    local reply = views.change(outcome)
    reply.ids, reply.count = outcome.deleted.ids, outcome.deleted.count
    return reply
  end,
}

return deletes
