-- Stops tasks and sends them back, with all that is in them.
local attempts = require('model.attempts')
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local gate = require('model.gate')
local keys = require('runtime.keys')
local records = require('model.records')
local reopening = require('model.reopening')
local run_when = require('model.run_when')
local states = require('model.states')
local tickets = require('rq.tickets')
local walks = require('model.walks')
local writes = require('runtime.writes')

local cancel_and_retry = {}

---@param task Task
---@param spares_cleanup? boolean
function cancel_and_retry.cancel_child(task, spares_cleanup)
  if not (spares_cleanup and task.extra.run_when == 'finished') then cancel_and_retry.cancel(task, spares_cleanup) end
end

---Cancels a task, or what is unfinished in a container.
---@param task Task
---@param spares_cleanup? boolean A container that has started keeps its `finished` tasks.
function cancel_and_retry.cancel(task, spares_cleanup)
  if states.is_closed[task.state] or task.counts and fates.releases(task) then return end
  if task.counts then
    local has_started = task.standing ~= 'pending' and task.standing ~= 'ready'
    task.extra.cancelled = true
    records.touch(task)
    container_counts.recount(task)
    walks.each('children', task.id, cancel_and_retry.cancel_child, spares_cleanup and has_started or false)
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

---Makes a task that has ended available again. Call `reopening.check` in an earlier phase.
---@param task Task
function cancel_and_retry.reopen(task)
  gate.apply(task, 'retry', gate.ENGINE)
  container_counts.revive(task)
  gate.offer(task)
  if call.tracks_fates and task.waits > 0 then continuations.at_close('undo', run_when.undo_retried, task.id) end
  continuations.report('retried', task.id)
end

---Someone has put a failed task's ticket back on its queue. If that could be refused, it is left for the next sweep's
---caller to ask for as a retry.
---@param task Task
function cancel_and_retry.requeue(task)
  if task.extra.fate then
    writes.batch('SADD', keys.named.requeued, task.id)
  else
    cancel_and_retry.reopen(task)
  end
end

---Whether a retry of its container takes it in. What has been got past stays so, unless the whole was skipped.
---@param task Task
---@param was_skipped boolean
---@return boolean
local function is_retried_within(task, was_skipped)
  if task.state == 'skipped' then return was_skipped and not task.extra.by_rule end
  return not fates.releases(task) and (task.counts ~= false or states.is_stopped[task.state] == true)
end

---@param task Task
---@param was_skipped boolean
function cancel_and_retry.check_child(task, was_skipped)
  if is_retried_within(task, was_skipped) then cancel_and_retry.check_retry(task) end
end

---For an earlier phase than `retry`.
---@param task Task
function cancel_and_retry.check_retry(task)
  reopening.check(task)
  if task.state == 'completed' then return end
  walks.each('children', task.id, cancel_and_retry.check_child, task.state == 'skipped')
end

---@param task Task
---@param was_skipped boolean
function cancel_and_retry.retry_child(task, was_skipped)
  if is_retried_within(task, was_skipped) then cancel_and_retry.retry(task) end
end

---Reopens a task that has ended, or the failed and cancelled tasks in a container.
---@param task Task
function cancel_and_retry.retry(task)
  if not task.counts then
    cancel_and_retry.reopen(task)
    return
  end
  if task.extra.verdict == 'failed' or task.extra.checked == 'failed' then attempts.clear(task) end
  walks.each('children', task.id, cancel_and_retry.retry_child, task.state == 'skipped')
  container_counts.revive(task)
  container_counts.recount(task)
end

return cancel_and_retry
