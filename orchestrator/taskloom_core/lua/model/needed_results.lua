-- Dependents are given a task's result, and so are those of its containers, as part of theirs. Until they have
-- completed, that result is not taken from them.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local records = require('model.records')
local texts = require('model.texts')
local walks = require('model.walks')

local needed_results = {}

---@param dependent Task
function needed_results.refuse_unfinished(dependent)
  if dependent.state == 'completed' or dependent.state == 'skipped' then return end
  call.refuse(
    'conflict',
    string.format(
      '%s has not completed, and needs the result of %s. Wait for it, or %s.',
      message_names.of(dependent),
      message_names.of(records.get(continuations.run.args.id)),
      continuations.run.name == 'delete' and 'pass force' or 'skip it, or remove its dependency'
    )
  )
end

---@param dependent Task
---@param id string
function needed_results.refuse_referring(dependent, id)
  for _, source in ipairs(texts.sources(dependent)) do
    if source == id then needed_results.refuse_unfinished(dependent) end
  end
end

---@param holder Task|false the innermost of the tasks whose results would change
local function check_holders(holder)
  while holder do
    walks.each('dependents', holder.id, needed_results.refuse_unfinished)
    holder = records.parent(holder)
  end
end

---@param task Task the one that the operation's `id` names
function needed_results.check_deletion(task)
  if hashes.get('result', task.id) then
    check_holders(task)
  else
    walks.each('dependents', task.id, needed_results.refuse_referring, task.id)
  end
end

---Its own dependents keep its result, wherever it goes.
---@param task Task the one that the operation's `id` names
function needed_results.check_move(task)
  if fates.releases(task) and hashes.get('result', task.id) then check_holders(records.parent(task)) end
end

return needed_results
