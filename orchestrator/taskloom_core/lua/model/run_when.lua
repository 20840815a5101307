-- Skips a task that turns out not to be needed, and resets one whose dependencies are to run again.
-- When its dependencies release it is for fates.lua, and reopening.lua refuses a change that would undo too much.
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local id_lists = require('runtime.id_lists')
local records = require('model.records')
local skipping = require('model.skipping')
local states = require('model.states')
local walks = require('model.walks')

local run_when = {}

---@param task Task
---@return boolean
local function is_needless(task)
  local extra = task.extra
  if task.waits > 0 or task.attempts > 0 or (task.standing ~= 'pending' and task.standing ~= 'ready') then
    return false
  end
  if extra.run_when then return extra.run_when == 'failed' and not extra.failed_dependencies end
  local needless = extra.needless_dependencies
  return needless ~= nil and needless == id_lists.count(id_lists.text('dependencies', task.id))
end

---A container's rule comes before those of the tasks in it.
---@param id string
function run_when.decide(id)
  local task, outermost = records.find(id), nil
  while task do
    outermost, task = is_needless(task) and task or outermost, records.parent(task)
  end
  if outermost then skipping.skip(outermost, 'own') end
end

---@param task Task
function run_when.take_back(task)
  local was_ended_by_hand = not task.counts and states.is_closed[task.state] and task.state ~= 'completed'
  if task.extra.by_rule or not was_ended_by_hand and (states.has_started[task.state] or task.attempts > 0) then
    gate.apply(task, 'reset', gate.ENGINE)
    container_counts.revive(task)
    continuations.report('redone', task.id)
  end
  walks.each('children', task.id, run_when.take_back)
end

---Whether it starts afresh when it is blocked again.
---@param task Task
---@return boolean
function run_when.is_taken_back(task)
  return task.extra.by_rule == 'own' or task.extra.run_when ~= nil and not task.extra.by_rule
end

---@param id string
function run_when.undo(id)
  local task = records.find(id)
  if task and task.waits > 0 and run_when.is_taken_back(task) then run_when.take_back(task) end
end

---A task that had been ended by hand was spared when it, or its container, was taken back.
---@param id string
function run_when.undo_retried(id)
  local task = records.find(id)
  local above = task
  while above and not (above.waits > 0 and run_when.is_taken_back(above)) do
    above = records.parent(above)
  end
  if task and above then run_when.take_back(task) end
end

---@type Follower
run_when.follower = {
  options = { 'run_when', 'needless_dependencies', 'by_rule' },
  after = function(task, event)
    local extra = task.extra
    if event == 'block' then
      if run_when.is_taken_back(task) then continuations.at_close('undo', run_when.undo, task.id) end
    elseif (extra.run_when == 'failed' or extra.needless_dependencies) and task.waits == 0 and task.attempts == 0 then
      if not states.has_ended[task.state] then continuations.at_close('decide', run_when.decide, task.id) end
    end
  end,
}

return run_when
