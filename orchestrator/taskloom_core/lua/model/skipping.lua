-- Ends a task on purpose and without a result, with all that is unfinished in it.
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local records = require('model.records')
local states = require('model.states')
local walks = require('model.walks')

local skipping = {}

---@param task Task
---@param by_rule? 'own'|'container'
function skipping.skip(task, by_rule)
  if task.state == 'completed' or task.state == 'skipped' then return end
  local extra = task.extra
  if task.counts then
    extra.skipped, extra.cancelled, extra.reopened, extra.by_rule = true, nil, nil, by_rule
    if extra.verdict or extra.checked then container_counts.drop_verdict(task) end
    records.touch(task)
    container_counts.recount(task)
    walks.each('children', task.id, skipping.skip, by_rule and 'container')
  else
    gate.apply(task, 'skip', gate.ENGINE, { by_rule = by_rule })
  end
  continuations.report('skipped', task.id)
end

---What a caller asks for. Skipping what was cancelled lets its containers go on.
---@param task Task
---@param actor Actor
---@param reason? string
function skipping.on_request(task, actor, reason)
  if task.state == 'completed' then gate.refuse_move(task, 'skipped') end
  if task.state == 'cancelled' then container_counts.revive(records.parent(task)) end
  if actor.token and not states.has_ended[task.state] then
    gate.apply(task, 'skip', actor, { reason = reason })
  else
    skipping.skip(task)
  end
end

return skipping
