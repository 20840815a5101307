-- Stops tasks and sends them back, with all that is in them.
local attempts = require('model.attempts')
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local message_names = require('model.message_names')
local records = require('model.records')
local scratch = require('runtime.scratch')
local states = require('model.states')
local tickets = require('rq.tickets')
local walks = require('model.walks')

local cancel_and_retry = {}

---Cancels a task, or what is unfinished in a container.
---@param task Task
function cancel_and_retry.cancel(task)
  if states.is_closed[task.state] then return end
  if task.counts then
    task.extra.cancelled = true
    records.touch(task)
    container_counts.recount(task)
    walks.each('children', task.id, cancel_and_retry.cancel)
  elseif states.has_ended[task.state] then
    -- It stays failed, but neither a late result nor RQ's requeue can bring it back.
    attempts.revoke(task, 'cancelled')
    tickets.set(task, '')
    return
  else
    gate.apply(task, 'cancel', gate.ENGINE)
  end
  continuations.report('cancelled', task.id)
end

---@param dependent Task
---@param id string the task that is being reopened
function cancel_and_retry.refuse_if_started(dependent, id)
  local goes_too = scratch.marked('reset', dependent.id) or scratch.marked('doomed', dependent.id)
  if goes_too or not scratch.mark('checked', dependent.id) then return end
  if states.has_started[dependent.state] or dependent.extra.expanded then
    call.refuse(
      'conflict',
      string.format(
        "%s can't be reopened: %s depends on it and is %s. Reset it with resetDependents to redo both.",
        message_names.of(records.get(id)),
        message_names.of(dependent),
        dependent.state
      )
    )
  end
  walks.each('children', dependent.id, cancel_and_retry.refuse_if_started, id)
end

---Visits the dependents of every completed task that would reopen along with this one.
---@param task Task|false
---@param visit Visitor
function cancel_and_retry.each_built_on(task, visit)
  while task and scratch.mark('reopened', task.id) do
    if states.releases_dependents[task.state] then walks.each('dependents', task.id, visit, task.id) end
    task = records.parent(task)
  end
end

---Refuses if reopening the task would pull anything from under work that has started.
---@param task Task
function cancel_and_retry.require_nothing_built_on(task)
  cancel_and_retry.each_built_on(task, cancel_and_retry.refuse_if_started)
end

---Makes a task that has ended available again. For a completed one, call `require_nothing_built_on` in an earlier phase.
---@param task Task
function cancel_and_retry.reopen(task)
  gate.apply(task, 'retry', gate.ENGINE)
  container_counts.revive(task)
  gate.offer(task)
end

---Reopens a failed or cancelled task, or all such tasks in a container.
---@param task Task
function cancel_and_retry.retry(task)
  if not task.counts then
    if states.is_stopped[task.state] then cancel_and_retry.reopen(task) end
  elseif not states.releases_dependents[task.state] then
    if task.extra.verdict == 'failed' then attempts.clear(task) end
    container_counts.revive(task)
    container_counts.recount(task)
    walks.each('children', task.id, cancel_and_retry.retry)
  end
end

return cancel_and_retry
