-- Holds a task until its dependencies, and those of its containers, have completed.
local blockers = require('model.blockers')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local id_lists = require('runtime.id_lists')
local records = require('model.records')
local states = require('model.states')
local walks = require('model.walks')

local dependencies = {}

---@param task Task
---@param dependency Task
function dependencies.link(task, dependency)
  id_lists.append('dependencies', task.id, dependency.id)
  id_lists.append('dependents', dependency.id, task.id)
  if dependency.root ~= task.root then task.extra.outside = true end
end

---Changes the number of things that a task waits for, which may hold or release it and its children.
---@param task Task
---@param change integer
function dependencies.shift(task, change)
  local was_blocked = task.waits > 0
  task.waits = task.waits + change
  records.touch(task)
  if was_blocked == (task.waits > 0) then return end
  if task.counts then
    walks.each('children', task.id, dependencies.shift, was_blocked and -1 or 1)
    container_counts.recount(task)
  elseif was_blocked then
    if gate.offer(task) then continuations.report('unblocked', task.id) end
  else
    task.token = '' -- a late result would be for work that is now blocked
    if states.is_offered[task.state] or task.extra.held_by then gate.reconsider(task) end
  end
end

---@type Hold
dependencies.hold = {
  name = 'dependencies',
  rank = 0,
  place = function(task) return task.waits > 0 and 'pending' or nil end,
  explain = blockers.explain,
  on_release_change = function(task, is_released, actor)
    -- One edit can complete a task and reopen it, and its dependents must not be offered in between.
    local each = actor.role == 'worker' and walks.each_promptly or walks.each
    each('dependents', task.id, dependencies.shift, is_released and -1 or 1)
  end,
}

return dependencies
