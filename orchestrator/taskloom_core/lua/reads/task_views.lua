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

-- A task without its long texts, its attempts or its edges.
local function brief(task)
  local view = views.card(task)
  view.created_at, view.started_at, view.order, view.more = task.created, task.started, task.order, task.more
  view.due, view.dependencies, view.history, view.brief = task.due > 0 and task.due or nil, '', {}, true
  return view
end

-- In: ids, brief. Out: as many of those tasks as the budget allows, and at least one.
function views.reads.get(args)
  local tasks, view = {}, args.brief and brief or views.task
  for i, id in ipairs(args.ids) do
    if i > 1 and call.spent > call.budget then break end
    tasks[i] = view(records.get(id))
    call.spent = call.spent + 10
  end
  return tasks
end

local function result_bytes(id)
  call.spent = call.spent + 0.25
  return redis.call('HSTRLEN', call.prefix .. 'result', id)
end

-- In: ids, most. Out: for as many as the budget allows, {state, result, children}; false for a deleted one.
-- With `most`, a container or a result of more bytes is only {state, long}, and the reply ends at about that size.
function views.reads.results(args)
  local found, sent = {}, 0
  tables.preload('tasks', args.ids)
  for i, id in ipairs(args.ids) do
    if i > 1 and (call.spent > call.budget or args.most and sent > args.most) then break end
    local task = records.find(id)
    if task and args.most and (task.more.counts or result_bytes(id) > args.most) then
      found[i] = { state = task.state, long = true }
    else
      found[i] = task and {
        state = task.state, result = tables.get('result', id) or nil,
        children = task.more.counts and lists.text('children', id) or nil,
      }
      sent = sent + (task and #(found[i].result or '') or 0)
    end
  end
  return found
end

-- The first offset, from this one on, that is not inside a UTF-8 character.
function views.boundary(text, offset)
  return (string.find(text, '[^\128-\191]', math.max(offset, 0) + 1) or #text + 1) - 1
end

-- Walks a result's JSON, in which a container is the list of its children's, as far as the budget goes.
-- In: id; from and to, the bytes that are wanted, or no `to` to only measure; at and stack, to carry on.
-- Out: text, and its start if there is any; at, the offset reached; stack, unless that is the end.
function views.reads.result_text(args)
  local stack, at, pieces, start, pages = args.stack or {}, args.at, {}, nil, {}

  local function put(text, id)
    local length = text and #text or result_bytes(id)
    if length == 0 then return put('null') end
    if args.to and at < args.to and at + length > args.from then
      text = text or tables.get('result', id)
      local first, last = views.boundary(text, args.from - at), views.boundary(text, args.to - at)
      start, pieces[#pieces + 1] = start or at + first, string.sub(text, first + 1, last)
    end
    at = at + length
  end

  local function enter(id)
    local task = records.find(id)
    if not task or task.state ~= 'completed' and task.state ~= 'verifying' then return put('null') end
    if not task.more.counts then return put(nil, id) end
    put('[')
    stack[#stack + 1] = { id = id, page = 1, passed = 0 }
  end

  local function step(place)
    if not pages[place] then
      local text, more = lists.page('children', place.id, place.page)
      pages[place] = { ids = lists.split(text), more = more }
    end
    local child = pages[place].ids[place.passed + 1]
    if child then
      if place.begun then put(',') end
      place.passed, place.begun = place.passed + 1, true
      enter(child)
    elseif pages[place].more then
      place.page, place.passed, pages[place] = place.page + 1, 0, nil
    else
      put(']')
      stack[#stack] = nil
    end
  end

  if args.stack then step(stack[#stack]) else enter(args.id) end
  while stack[1] and call.spent <= call.budget and not (args.to and at >= args.to) do
    step(stack[#stack])
  end
  return { text = table.concat(pieces), start = start, at = at, stack = stack[1] and stack or nil }
end

return views
