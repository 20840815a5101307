-- Refuses a change that would pull anything from under work that has started. These only read, so they are for a phase
-- that comes before the change.
--
-- They follow whatever may come back to life, and so can refuse a change that would in the end have left it alone.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local message_names = require('model.message_names')
local records = require('model.records')
local run_when = require('model.run_when')
local scratch = require('runtime.scratch')
local states = require('model.states')
local walks = require('model.walks')

local reopening = {}

---Whether the operation itself resets, deletes or skips the task.
---@param task Task
---@return boolean
local function goes_too(task)
  local id = task.id
  return (scratch.marked('reset', id) or scratch.marked('doomed', id) or scratch.marked('goes', id)) ~= false
end

---@param dependent Task
---@param id string the task that it depends on
local function refuse(dependent, id)
  local name, other = message_names.of(records.get(id)), message_names.of(dependent)
  local is_running = scratch.marked('goes', dependent.id) and dependent.state == 'running' and not dependent.counts
  local template = is_running
      and "%s can't be reopened yet: %s runs because it ended, and is %s. Wait for that, or cancel it."
    or "%s can't be reopened: %s depends on it and is %s. Reset it with resetDependents to redo both."
  call.refuse('conflict', string.format(template, name, other, dependent.state))
end

---@param id string
function reopening.check_id(id) reopening.check(records.get(id)) end

---@param task Task one that run_when.lua would reset, or one in it
---@param id string
function reopening.check_taken_back(task, id)
  if not scratch.mark('goes', task.id) then return end
  if task.extra.expanded or task.state == 'running' and not task.counts then refuse(task, id) end
  walks.each('children', task.id, reopening.check_taken_back, id)
  local stays = not task.counts
    and not task.extra.by_rule
    and states.is_closed[task.state]
    and task.state ~= 'completed'
  if stays and task.state == 'skipped' then
    continuations.later(walks.each, 'dependents', task.id, reopening.check_blocked, task.id)
  elseif not stays and fates.told(task) ~= 'open' then
    continuations.later(reopening.check_id, task.id)
  end
end

---@param dependent Task one that would be blocked again, or may cease to be blocked for ever
---@param id string by which task
function reopening.check_blocked(dependent, id)
  if goes_too(dependent) or not scratch.mark('checked', dependent.id) then return end
  if run_when.is_taken_back(dependent) then
    reopening.check_taken_back(dependent, id)
    return
  end
  if states.has_started[dependent.state] or dependent.extra.expanded then refuse(dependent, id) end
  walks.each('children', dependent.id, reopening.check_blocked, id)
  if dependent.state == 'skipped' then
    walks.each('dependents', dependent.id, reopening.check_blocked, dependent.id)
  elseif dependent.state == 'pending' and fates.is_dead_end(dependent) then
    reopening.check(dependent)
  end
end

---Visits the dependents of every ended task that would reopen along with this one.
---@param task Task|false
---@param visit Visitor
function reopening.each_built_on(task, visit)
  while task and scratch.mark('reopened', task.id) do
    if fates.told(task) ~= 'open' then walks.each('dependents', task.id, visit, task.id) end
    task = records.parent(task)
  end
end

---For a task that is to come back to life.
---@param task Task|false
function reopening.check(task) reopening.each_built_on(task, reopening.check_blocked) end

---For a task that may cease to be blocked, with all that is in it.
---@param task Task
function reopening.check_freed(task)
  if task.waits == 0 or goes_too(task) or not scratch.mark('freed', task.id) then return end
  walks.each('children', task.id, reopening.check_freed)
  if not fates.is_dead_end(task) or task.state == 'cancelled' then return end
  if task.state == 'skipped' then
    walks.each('dependents', task.id, reopening.check_blocked, task.id)
  else
    reopening.check(task)
  end
end

---@param dependent Task
function reopening.check_released(dependent)
  if not dependent.extra.run_when then reopening.check_freed(dependent) end
end

---For a dead end that is to be one no more, without running again: it is skipped, excused or deleted.
---@param task Task|false
function reopening.check_passed(task)
  while task and fates.is_dead_end(task) and scratch.mark('passed', task.id) do
    walks.each('dependents', task.id, reopening.check_released)
    task = records.parent(task)
    if task and (task.extra.verify or task.extra.check or task.waits > 0) then reopening.check(task) end
  end
end

---For a task that is to leave its container, which is work again if that leaves it empty.
---@param task Task
---@param is_only_child boolean
function reopening.check_leaving(task, is_only_child)
  local parent = records.parent(task)
  if not parent or not call.tracks_fates or parent.state == 'completed' or parent.state == 'skipped' then return end
  local could_be_live = is_only_child or parent.extra.verify or parent.extra.check or parent.extra.allow_failure
  if could_be_live or parent.waits > 0 or fates.is_dead_end(task) and parent.extra.reopened then
    reopening.check(parent)
  else
    reopening.check_passed(parent)
  end
end

---@param id string
function reopening.check_skipped_id(id)
  local task = records.get(id)
  -- A cancelled task holds back no `finished` one, but once it is skipped, what it waits for does.
  if task.waits > 0 and fates.is_dead_end(task) then walks.each('dependents', id, reopening.check_blocked, id) end
  reopening.check_passed(task)
end

---For a task that is to be skipped, with all that is unfinished in it.
---@param task Task
function reopening.check_skipped(task)
  if not call.tracks_fates or task.state == 'completed' or task.state == 'skipped' then return end
  scratch.mark('goes', task.id)
  walks.each('children', task.id, reopening.check_skipped)
  continuations.later(reopening.check_skipped_id, task.id)
end

return reopening
