-- Gives an imported task the past that it had. It has no edges yet, so nothing follows from its state.
local restores = {}

local function restore_list(task, name, entries)
  for _, entry in ipairs(entries or {}) do
    call.batch('RPUSH', call.prefix .. name .. ':' .. task.id, entry)
    call.spent = call.spent + 0.3
  end
end

-- Finished subtasks leave a stored parent's state as it is, and open ones reopen it and all that is above it.
local function prepare_parent(parent, is_open)
  local more = parent.more
  if parent.standing == 'cancelled' and not is_open then more.cancelled = true end
  if not more.counts then
    if parent.state == 'running' then attempts.close(parent, 'expanded') end
    if parent.state == 'completed' then attempts.archive(parent) end
    more.closed = parent.state == 'completed' or nil
    more.reopened = not more.closed and not more.cancelled or nil
    family.make_container(parent)
  end
  if not is_open then return end
  more.reopened = nil
  states.revive(parent)
  while parent do
    parent.more.closed = nil
    if parent.more.verdict then states.drop_verdict(parent) end
    records.touch(parent)
    parent = records.parent(parent)
  end
end

-- Puts a task under one that an earlier import stored. The importer has chosen a parent that can take it. If that
-- has since been deleted or claimed, the task stays at the top level, since it is too late to refuse.
local function join(task, joins, state)
  local parent = records.find(joins.parent)
  if parent and not (parent.state == 'running' and parent.token ~= '') then
    prepare_parent(parent, state ~= 'completed' and state ~= 'cancelled')
    if parent.waits > 0 then task.waits = task.waits + 1 end
    family.attach(task, parent)
  end
  if joins.tags then
    texts.set(task, { tags = joins.tags })
    texts.index_tags(task)
  end
  if joins.container then family.make_container(task) end
end

local function next_order(task)
  if task.parent == '' then return 0 end
  local main = records.find(task.root)
  main.more.last_order = (main.more.last_order or 0) + 1
  records.touch(main)
  return main.more.last_order
end

-- `past` has state, attempts, and any of created, changed, holder, started, directory, order, due, history, notes, origin,
-- and joins: a stored parent, with the task's tags and whether it is a container.
function restores.apply(task, past)
  if past.joins then join(task, past.joins, past.state) end
  task.attempts, task.order, task.created = past.attempts, past.order or next_order(task), past.created or task.created
  task.holder, task.started = past.holder or '', past.started or task.created
  task.directory = checkouts.register_directory(past.directory)
  restore_list(task, 'history', past.history)
  restore_list(task, 'notes', past.notes)
  if past.origin then
    tables.set('origins', past.origin, task.id)
    tables.set('origin', task.id, past.origin)
  end
  if task.more.counts then
    if past.state == 'completed' then states.transition(task, past.state, true) end
    states.recount(task)
  elseif past.state == 'pending' or (past.state == 'ready' or past.state == 'scheduled') and task.waits > 0 then
    states.offer(task)
  else
    states.transition(task, past.state, true)
    task.due = past.due or 0
  end
  if past.state == 'completed' then task.changed = past.changed or task.changed end
end

return restores
