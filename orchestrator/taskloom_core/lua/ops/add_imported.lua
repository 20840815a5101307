-- Gives an imported task the past that it had. It has no dependents yet, so nothing follows from its state.
local attempts = require('model.attempts')
local checkouts = require('model.checkouts')
local container_counts = require('model.container_counts')
local containers = require('model.containers')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local records = require('model.records')
local states = require('model.states')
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
---@field joins? {parent: string, tags?: string, container?: boolean} a parent that an earlier import stored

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
    extra.closed = states.releases_dependents[parent.state]
    extra.reopened = not extra.closed and not extra.cancelled or nil
    containers.make_container(parent)
  end
  if not is_open then return end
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
    if parent.waits > 0 then task.waits = task.waits + 1 end
    containers.attach(task, parent)
  end
  if joins.tags then
    texts.set(task, { tags = joins.tags })
    texts.index_tags(task)
  end
  if joins.container then containers.make_container(task) end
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
  local has_released = states.releases_dependents[past.state]
  if task.counts then
    if has_released then gate.apply(task, 'restore', gate.ENGINE, past) end
    container_counts.recount(task)
  elseif past.state == 'pending' or past.state == 'ready' and task.waits > 0 then
    gate.offer(task)
  else
    gate.apply(task, 'restore', gate.ENGINE, past)
  end
  if has_released then task.changed = past.changed or task.changed end
end

return add_imported
