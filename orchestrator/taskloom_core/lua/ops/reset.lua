-- Starts a task, and all in it, again from the first attempt.
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local containers = require('model.containers')
local continuations = require('runtime.continuations')
local delete = require('ops.delete')
local gate = require('model.gate')
local group_signals = require('model.group_signals')
local id_lists = require('runtime.id_lists')
local records = require('model.records')
local reopening = require('model.reopening')
local run_when = require('model.run_when')
local scratch = require('runtime.scratch')
local walks = require('model.walks')

local reset = { operations = {} }

---@param task Task
function reset.collect(task)
  if not scratch.collect('reset', task.id) then return end
  -- Subtasks that a handler returned belong to that attempt, and the next will return its own.
  walks.each('children', task.id, task.extra.expanded and delete.doom or reset.collect)
  if continuations.run.args.dependents then
    walks.each('dependents', task.id, reset.collect)
    reopening.each_built_on(records.parent(task), reset.collect)
  end
end

---@param task Task
function reset.reset_one(task)
  if task.extra.expanded then
    id_lists.clear('children', task.id)
    containers.make_leaf(task)
  end
  if task.extra.signals then group_signals.clear(task) end
  if call.tracks_fates then continuations.at_close('decide', run_when.decide, task.id) end
  gate.apply(task, 'reset', gate.ENGINE)
  container_counts.revive(task)
  continuations.report('reset', task.id)
end

---In: id, dependents. Out: the ids reset and their count.
---@type Operation
reset.operations.reset = {
  phases = {
    function(args) reset.collect(records.get_ordinary(args.id)) end,
    function(args)
      if not args.dependents then walks.each('scratch', 'reset', reopening.check) end
      walks.each('scratch', 'doomed', delete.require_no_dependents)
    end,
    delete.cut_edges,
    delete.erase,
    function() walks.each('scratch', 'reset', reset.reset_one) end,
    function() walks.each('scratch', 'reset', gate.offer) end,
  },
  reply = function(outcome) return outcome.reset end,
}

return reset
