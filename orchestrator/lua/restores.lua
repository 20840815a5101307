-- Gives an imported task the past that it had. It has no edges yet, so nothing follows from its state.
local restores = {}

local function restore_list(task, name, entries)
  for _, entry in ipairs(entries or {}) do
    call.batch('RPUSH', call.prefix .. name .. ':' .. task.id, entry)
    call.spent = call.spent + 0.3
  end
end

-- `past` has state, attempts, and any of created, changed, holder, started, order, due, history, notes, origin.
function restores.apply(task, past)
  task.attempts, task.order, task.created = past.attempts, past.order or task.order, past.created or task.created
  task.holder, task.started = past.holder or '', past.started or task.created
  restore_list(task, 'history', past.history)
  restore_list(task, 'notes', past.notes)
  if past.origin then
    tables.set('origins', past.origin, task.id)
    tables.set('origin', task.id, past.origin)
  end
  if task.more.counts then
    if past.state == 'completed' then states.transition(task, past.state, true) end
    states.recount(task)
  elseif past.state == 'pending' or past.state == 'ready' and task.waits > 0 then
    states.offer(task)
  else
    states.transition(task, past.state, true)
    task.due = past.due or 0
  end
  if past.state == 'completed' then task.changed = past.changed or task.changed end
end

return restores
