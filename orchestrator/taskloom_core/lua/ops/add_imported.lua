-- Gives an imported task the past that it had. It has no dependents yet, so nothing follows from its state.
local attempts = require('model.attempts')
local call = require('runtime.call')
local check = require('model.holds.check')
local checkouts = require('model.checkouts')
local container_counts = require('model.container_counts')
local containers = require('model.containers')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local followers = require('model.followers')
local gate = require('model.gate')
local group_signals = require('model.group_signals')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local question = require('model.holds.question')
local records = require('model.records')
local states = require('model.states')
local task_keys = require('model.task_keys')
local texts = require('model.texts')
local writes = require('runtime.writes')

---@class Past
---@field state State
---@field attempts integer
---@field created? integer
---@field changed? integer
---@field holder? string
---@field started? integer
---@field directory? string[]
---@field order? integer
---@field due? integer
---@field history? string[]
---@field notes? string[]
---@field origin? string
---@field fate? Fate the one that its dependents in the file count
---@field signals? Signal[]
---@field asked_by? integer how far from it the task is that waits for its answer
---@field is_being_checked? boolean
---@field joins? {parent: string, tags?: string, key?: string, container?: boolean} a parent that an earlier import stored

local add_imported = {}

---Closed subtasks leave a stored parent's state as it is, and open ones reopen it and all that is above it.
---@param parent Task
---@param is_open boolean
local function prepare_parent(parent, is_open)
  local extra = parent.extra
  if parent.standing == 'cancelled' and not is_open then extra.cancelled = true end
  if not parent.counts then
    if parent.state == 'running' then attempts.close(parent, 'expanded') end
    attempts.archive(parent)
    extra.closed, extra.skipped = parent.state == 'completed' or nil, parent.state == 'skipped' or nil
    extra.reopened = not (extra.closed or extra.cancelled or extra.skipped) or nil
    containers.make_container(parent)
  end
  if not is_open then
    if parent.state == 'completed' or parent.state == 'verifying' then extra.closed = true end
    return
  end
  extra.reopened = nil
  container_counts.revive(parent)
  ---@type Task|false
  local above = parent
  while above do
    above.extra.closed = nil
    if above.extra.verdict then container_counts.drop_verdict(above) end
    records.touch(above)
    above = records.parent(above)
  end
end

---The importer has chosen a parent that can take the task. If that has since been deleted or claimed, the task stays
---at the top level, since it is too late to refuse.
---@param task Task
---@param past Past
local function join(task, past)
  local joins = past.joins or {}
  local parent = records.find(joins.parent)
  if parent and not (parent.state == 'running' and parent.token ~= '') then
    prepare_parent(parent, not states.is_closed[past.state])
    local waits, dead = fates.inherited(parent)
    task.waits = task.waits + waits
    fates.add(task, 'dead', dead)
    containers.attach(task, parent)
  end
  if joins.key then
    texts.set(task, { key = joins.key })
    task_keys.add(task, joins.key)
  end
  if joins.tags then
    texts.set(task, { tags = joins.tags })
    texts.index_tags(task)
  end
  if joins.container then containers.make_container(task) end
end

---@param id string
function add_imported.await_answer(id)
  local asker = records.find(id)
  if asker then question.count(asker, 1) end
end

---@param id string
function add_imported.check_again(id) check.begin(records.get(id)) end

---@param task Task
---@param past Past
local function restore_the_rare(task, past)
  local extra, parent = task.extra, records.parent(task)
  if past.fate then
    extra.fate = past.fate
    if parent then fates.count_child(parent, past.fate, 1) end
    container_counts.recount(task)
  end
  if call.tracks_fates or extra.fate then continuations.later(gate.review_fate, task.id) end
  if extra.held_by == 'signal' and past.due and extra.signal_timeout then task.due = past.due end
  for _, signal in ipairs(past.signals or {}) do
    group_signals.add(task, signal)
  end
  if past.asked_by then
    extra.asked_by = numbers.text(task.id + past.asked_by)
    continuations.later(add_imported.await_answer, extra.asked_by)
  end
  if past.is_being_checked then continuations.later(add_imported.check_again, task.id) end
  if call.automation then followers.tell(task, 'restore', task.state, gate.ENGINE) end
end

---@param task Task
---@param past Past
function add_imported.restore(task, past)
  if past.joins then join(task, past) end
  task.order = past.order or task.parent ~= '' and containers.take_orders(task, 1) or 0
  task.attempts, task.created, task.holder = past.attempts, past.created or task.created, past.holder or ''
  task.started, task.directory = past.started or task.created, checkouts.register_directory(past.directory)
  for name, entries in pairs({ history = past.history, notes = past.notes }) do
    for _, entry in ipairs(entries) do
      writes.batch('RPUSH', keys.of(name, task.id), entry)
    end
  end
  if past.origin then
    hashes.set('origins', past.origin, task.id)
    hashes.set('origin', task.id, past.origin)
  end
  local has_released = past.state == 'completed' or past.state == 'skipped'
  if task.counts then
    if has_released then gate.apply(task, 'restore', gate.ENGINE, past) end
    container_counts.recount(task)
  elseif past.state == 'pending' or past.state == 'ready' and task.waits > 0 then
    gate.offer(task)
  else
    gate.apply(task, 'restore', gate.ENGINE, past)
  end
  if has_released then task.changed = past.changed or task.changed end
  restore_the_rare(task, past)
end

return add_imported
