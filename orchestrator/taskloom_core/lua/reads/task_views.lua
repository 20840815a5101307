-- What callers see of a task. Users' JSON goes out as the text that came in.
local attempts = require('model.attempts')
local blockers = require('model.blockers')
local budget = require('runtime.budget')
local constants = require('constants')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local id_lists = require('runtime.id_lists')
local keys = require('runtime.keys')
local message_names = require('model.message_names')
local records = require('model.records')

local task_views = { reads = {} }

local MOST_BLOCKERS, MOST_ROWS_REPORTED = 100, 100
local ON_A_CARD, NONE = { 'assignee', 'run_when', 'allow_failure', 'signal', 'check', 'verifier' }, {}

---@generic T, V
---@param items T[]
---@param view fun(item: T): V
---@return V[]
function task_views.map(items, view)
  local shown = {}
  for i, item in ipairs(items) do
    shown[i] = view(item)
  end
  return shown
end

---@param task Task
---@return table
function task_views.row(task) return { id = task.id, title = hashes.get('title', task.id), state = task.state } end

---A row, with what lists and explanations show beside the title.
---@param task Task
---@return table
function task_views.card(task)
  local card = task_views.row(task)
  card.priority, card.attempts, card.changed_at = task.priority, task.attempts, task.changed
  card.handler = task.handler ~= '' and task.handler or nil
  card.parent_id = task.parent ~= '' and task.parent or nil
  card.group_id = records.get(task.root).extra.group
  card.container = task.counts and true or nil
  card.claimed_by = task.state == 'running' and task.holder ~= '' and task.holder or nil
  for _, name in ipairs(next(task.extra) and ON_A_CARD or NONE) do
    card[name] = task.extra[name]
  end
  card.check_task = task.extra.check_task and 't' .. task.extra.check_task
  card.error = task.extra.erred and message_names.brief(hashes.get('error', task.id) or '', 300) or nil
  return card
end

---A card with the rest of the record, and none of the long texts, attempts or edges.
---@param task Task
---@return table
local function with_record(task)
  local view, settings = task_views.card(task), { counts = task.counts or nil }
  for name, value in pairs(task.extra) do
    settings[name] = value
  end
  if settings.asked_by and not records.find(settings.asked_by) then settings.asked_by = nil end
  view.created_at, view.started_at, view.order, view.more = task.created, task.started, task.order, settings
  view.due, view.dependencies, view.history = task.due > 0 and task.due or nil, '', {}
  return view
end

---@param task Task
---@param is_bare? boolean Leaves out what follows from other tasks.
---@return table
function task_views.whole(task, is_bare)
  local view, id = with_record(task), task.id
  for _, name in ipairs(constants.TEXTS) do
    view[name] = hashes.get(name, id) or nil
  end
  for _, rare in ipairs(constants.RARE_TEXTS) do
    if task.extra[rare[2]] then view[rare[1]] = hashes.get(rare[1], id) or nil end
  end
  if task.extra.held_by and not is_bare then view.held = holds.explain(task) end
  view.dependencies = id_lists.text('dependencies', id)
  if task.waits > 0 and not is_bare then
    view.blocked_by = task_views.map(blockers.of(task, MOST_BLOCKERS), function(blocker) return blocker.id end)
    view.root_causes = task_views.map(blockers.root_causes(task), task_views.card)
  end
  if task.extra.history then view.history = direct.call('LRANGE', keys.of('history', id), 0, -1) end
  if attempts.has_success_in_record(task) then
    table.insert(view.history, cjson.encode(attempts.entry(task, 'completed', task.changed)))
  end
  view.notes = task.extra.notes and direct.call('LRANGE', keys.of('notes', id), 0, -1) or nil
  return view
end

---The reply to a change: the task as it now is, and what the change set off.
---@param outcome table
---@return table
function task_views.change(outcome)
  local task, unblocked = records.find(outcome.id), {}
  for _, id in ipairs(outcome.unblocked and outcome.unblocked.ids or {}) do
    local other = #unblocked < MOST_ROWS_REPORTED and records.find(id)
    if other then unblocked[#unblocked + 1] = task_views.row(other) end
  end
  return {
    task = task and task_views.whole(task) or nil,
    unblocked = unblocked,
    cancelled = outcome.cancelled,
    skipped = outcome.skipped,
    retried = outcome.retried,
    redone = outcome.redone,
    unblocked_count = outcome.unblocked and outcome.unblocked.count,
    auto_completed = outcome.auto_completed and outcome.auto_completed.ids,
  }
end

---In: ids, brief. Out: as many of those tasks as the budget allows, and at least one.
function task_views.reads.get(args)
  local tasks = {}
  for i, id in ipairs(args.ids) do
    if i > 1 and budget.is_spent() then break end
    tasks[i] = (args.brief and with_record or task_views.whole)(records.get(id))
    tasks[i].brief = args.brief or nil
  end
  return tasks
end

---In: ids. Out: the cards of those that exist.
function task_views.reads.cards(args)
  local cards = {}
  for _, id in ipairs(args.ids) do
    local task = records.find(id)
    if task then cards[#cards + 1] = task_views.card(task) end
  end
  return cards
end

return task_views
