-- Makes stored tasks wait for the subtasks that are being added. One that has failed is tried again after them.
local call = require('runtime.call')
local cancel_and_retry = require('model.cancel_and_retry')
local continuations = require('runtime.continuations')
local cycles = require('model.cycles')
local dependencies = require('model.holds.dependencies')
local fates = require('model.fates')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local records = require('model.records')
local reopening = require('model.reopening')
local update_checks = require('ops.update_checks')
local walks = require('model.walks')

local add_before = {}

---@param args table those of `add`
function add_before.check(args)
  cycles.forbid('s' .. args.parent)
  for _, id in ipairs(args.before) do
    local task = records.get_ordinary(id)
    if task.state == 'failed' and not task.counts then
      reopening.check(task)
    else
      update_checks.require_unstarted(task, { id = id, change = 'wait for new subtasks' })
      reopening.check_freed(task)
    end
    if id == args.parent then
      call.refuse('cycle', message_names.of(task) .. " can't wait for its own subtasks. Add them to its container.")
    end
  end
end

---@param args table
function add_before.search_for_cycle(args)
  for _, id in ipairs(args.before) do
    cycles.search('s' .. id, 'the new subtask')
  end
end

---@param subtask Task
---@param id string
function add_before.link(subtask, id)
  local task = records.get(id)
  dependencies.link(task, subtask)
  dependencies.count(task, fates.told(subtask), 1)
end

---@param id string
function add_before.make_wait(id)
  local task = records.get(id)
  if task.state == 'failed' then continuations.later(add_before.retry, id) end
  walks.each('scratch', 'new', add_before.link, id)
end

---@param id string
function add_before.retry(id) cancel_and_retry.reopen(records.get(id)) end

---@param ids string[] some of the new subtasks that are directly under the parent
function add_before.note_new(ids) id_lists.extend('scratch', 'new', ids, 1, #ids) end

---@param args table
function add_before.apply(args)
  for _, id in ipairs(args.before) do
    continuations.push(add_before.make_wait, id)
  end
end

return add_before
