-- What callers see of a task. Users' JSON goes out as the text that came in.
local views = { reads = {} }

local MOST_BLOCKERS = 100
local MOST_ROWS_REPORTED = 100

function views.row(task)
  return { id = task.id, title = tables.get('title', task.id), state = task.state }
end

-- A row with what lists and explanations show beside the title.
function views.card(task)
  local card, more = views.row(task), task.more
  card.priority, card.attempts, card.changed_at = task.priority, task.attempts, task.changed
  card.handler = task.handler ~= '' and task.handler or nil
  card.parent_id = task.parent ~= '' and task.parent or nil
  card.group_id = records.find(task.root).more.group
  card.container = more.counts and true or nil
  card.claimed_by = task.state == 'running' and task.holder ~= '' and task.holder or nil
  card.error = more.erred and records.brief(tables.get('error', task.id), 300) or nil
  return card
end

function views.map(items, view)
  local shown = {}
  for i, item in ipairs(items) do
    shown[i] = view(item)
  end
  return shown
end

local function id_of(task)
  return task.id
end

local function entries(name, id)
  local found = redis.call('LRANGE', call.prefix .. name .. ':' .. id, 0, -1)
  for i = 1, #found do
    call.spent = call.spent + 0.2 + #found[i] / 1000
  end
  return found
end

-- `bare` leaves out what follows from other tasks.
function views.task(task, bare)
  local view, more, id = views.card(task), task.more, task.id
  for _, name in ipairs(records.TEXTS) do
    view[name] = tables.get(name, id) or nil
  end
  view.created_at, view.started_at, view.order, view.more = task.created, task.started, task.order, more
  view.due = task.due > 0 and task.due or nil
  view.dependencies = lists.text('dependencies', id)
  if task.waits > 0 and not bare then
    view.blocked_by = views.map(causes.blockers(task, MOST_BLOCKERS), id_of)
    view.root_causes = views.map(causes.roots(task), views.card)
  end
  view.history = more.history and entries('history', id) or {}
  if task.state == 'completed' and task.holder ~= '' then
    table.insert(view.history, cjson.encode(attempts.entry(task, 'completed', task.changed)))
  end
  view.notes = more.notes and entries('notes', id) or nil
  return view
end

-- The reply to a change: the task as it now is, and what the change set off.
function views.change(outcome)
  local task, unblocked = records.find(outcome.id), {}
  for _, id in ipairs(outcome.unblocked and outcome.unblocked.ids or {}) do
    local other = #unblocked < MOST_ROWS_REPORTED and records.find(id)
    if other then unblocked[#unblocked + 1] = views.row(other) end
  end
  return {
    task = task and views.task(task) or nil, unblocked = unblocked,
    unblocked_count = outcome.unblocked and outcome.unblocked.count,
    auto_completed = outcome.auto_completed and outcome.auto_completed.ids, cancelled = outcome.cancelled,
  }
end

-- In: ids. Out: as many of those tasks as the budget allows, and at least one.
function views.reads.get(args)
  local tasks = {}
  for i, id in ipairs(args.ids) do
    if i > 1 and call.spent > call.budget then break end
    tasks[i] = views.task(records.get(id))
    call.spent = call.spent + 10
  end
  return tasks
end

-- In: ids. Out: for as many as the budget allows, {state, result, children}; false for a deleted one.
function views.reads.results(args)
  local found = {}
  tables.preload('tasks', args.ids)
  for i, id in ipairs(args.ids) do
    if i > 1 and call.spent > call.budget then break end
    local task = records.find(id)
    found[i] = task and {
      state = task.state, result = tables.get('result', id) or nil,
      children = task.more.counts and lists.text('children', id) or nil,
    }
  end
  return found
end

return views
