-- Deletes a task and all that is under it. Those tasks are "doomed", and any other is a survivor.
local call = require('runtime.call')
local containers = require('model.containers')
local continuations = require('runtime.continuations')
local delete_inheritance = require('ops.delete_inheritance')
local dependencies = require('model.holds.dependencies')
local fates = require('model.fates')
local gate = require('model.gate')
local guards = require('model.guards')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local needed_results = require('model.needed_results')
local records = require('model.records')
local reopening = require('model.reopening')
local result_positions = require('model.result_positions')
local scratch = require('runtime.scratch')
local state_index = require('model.state_index')
local task_views = require('reads.task_views')
local texts = require('model.texts')
local walks = require('model.walks')
local writes = require('runtime.writes')

local delete = { operations = {} }

local OPPOSITE = { dependencies = 'dependents', dependents = 'dependencies' }

---@param task Task
function delete.doom(task)
  if scratch.collect('doomed', task.id) then walks.each('children', task.id, delete.doom) end
end

---@param dependent Task
---@param id string
function delete.refuse_survivor(dependent, id)
  if scratch.marked('doomed', dependent.id) then return end
  local way_out = continuations.run.name == 'delete' and 'Skip it instead, or pass force'
    or 'Remove that dependency first'
  call.refuse(
    'conflict',
    string.format(
      '%s depends on %s, which this would delete. %s.',
      message_names.of(dependent),
      message_names.of(records.get(id)),
      way_out
    )
  )
end

---@param task Task
function delete.require_no_dependents(task) walks.each('dependents', task.id, delete.refuse_survivor, task.id) end

---@param task Task
function delete.check_heirs(task)
  if fates.is_dead_end(task) then walks.each('dependents', task.id, reopening.check_released) end
end

---Drops every doomed id from a survivor's list, in one pass however many there are.
---@param list string
---@param id string
---@param number integer
function delete.tidy_list(list, id, number)
  local text, has_more = id_lists.page(list, id, number)
  if has_more then continuations.push(delete.tidy_list, list, id, number + 1) end
  id_lists.replace_page(
    list,
    id,
    number,
    (string.gsub(text, ' (%d+)', function(other) return scratch.marked('doomed', other) and '' or nil end))
  )
end

---@param list string
---@param id string
---@param number integer
---@param fate Fate|false the doomed task's, which its dependents have counted
function delete.cut_page(list, id, number, fate)
  local text, has_more = id_lists.page(list, id, number)
  if has_more then continuations.push(delete.cut_page, list, id, number + 1, fate) end
  for _, other in ipairs(id_lists.split(text)) do
    if not scratch.marked('doomed', other) then
      if scratch.mark(list, other) then continuations.push(delete.tidy_list, OPPOSITE[list], other, 1) end
      if fate and (fate ~= 'done' or call.tracks_fates) then dependencies.count(records.get(other), fate, -1) end
    end
  end
end

---@param task Task
function delete.cut_edges_of(task)
  if hashes.get('dependencies', task.id) then continuations.push(delete.cut_page, 'dependencies', task.id, 1, false) end
  if hashes.get('dependents', task.id) then
    continuations.push(delete.cut_page, 'dependents', task.id, 1, fates.told(task))
  end
end

---@param task Task
---@param is_unreported? boolean
function delete.erase_one(task, is_unreported)
  local id = task.id
  for _, list in ipairs({ 'dependencies', 'dependents', 'children' }) do
    id_lists.clear(list, id)
  end
  if task.extra.group then
    hashes.set('groups', task.extra.group, false)
    hashes.set('fingerprints', id, false)
    writes.batch('ZREM', state_index.key('groups'), state_index.member(id, id))
  end
  gate.apply(task, 'delete', gate.ENGINE)
  texts.delete(task)
  if not is_unreported then continuations.report('deleted', id) end
end

---The two phases that remove the doomed tasks, in this order.
function delete.cut_edges() walks.each('scratch', 'doomed', delete.cut_edges_of) end

function delete.erase() walks.each('scratch', 'doomed', delete.erase_one) end

---In: id, force. Out: the ids deleted and their count, and what that unblocked and completed.
---@type Operation
delete.operations.delete = {
  phases = {
    function(args)
      local task = records.get_ordinary(args.id)
      if guards.is_agent(args) then guards.check_within(task, 'delete it') end
      if not args.force and containers.size(task) > 0 then
        call.refuse('conflict', message_names.of(task) .. ' has subtasks. Pass force to delete it with all of them.')
      end
      delete.doom(task)
    end,
    function(args)
      if args.force then return end
      local task = records.get(args.id)
      if fates.releases(task) then
        needed_results.check_deletion(task)
      else
        delete.require_no_dependents(task)
      end
    end,
    function(args)
      if not call.tracks_fates then return end
      local task = records.get(args.id)
      walks.each('scratch', 'doomed', delete.check_heirs)
      reopening.check_leaving(task, task.parent ~= '' and containers.size(records.get(task.parent)) == 1)
    end,
    delete_inheritance.trace,
    delete_inheritance.check_size,
    function(args) result_positions.check(records.get(args.id)) end,
    delete_inheritance.hand_over,
    delete.cut_edges,
    function(args) containers.detach(records.get(args.id)) end,
    delete.erase,
  },
  reply = function(outcome, args)
    outcome.id = args.id
    local reply = task_views.change(outcome)
    reply.ids, reply.count = outcome.deleted.ids, outcome.deleted.count
    return reply
  end,
}

return delete
