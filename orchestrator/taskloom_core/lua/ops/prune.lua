-- Deletes groups, and tasks in none, that ended long ago.
local budget = require('runtime.budget')
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local delete = require('ops.delete')
local records = require('model.records')
local scratch = require('runtime.scratch')
local state_index = require('model.state_index')
local states = require('model.states')
local status = require('reads.status')
local walks = require('model.walks')

local prune = { operations = {}, reads = {} }

local MEMBERS_A_PAGE = 500

---Whether a task that has no parent ended `older_than` ago or more, in a way that is to be pruned.
---@param top Task
---@param args table
---@return boolean
local function is_prunable(top, args)
  if args.if_stalled and top.extra.group and status.outcome(top) == 'stalled' then return true end
  if top.extra.checks or top.changed + args.older_than > call.now or not states.has_ended[top.state] then
    return false
  end
  -- Part of a failed group may still wait for work elsewhere, and run when that is done.
  return states.is_closed[top.state] or args.failed and (not top.extra.group or status.outcome(top) == 'failed')
end

---In: older_than, failed, after. Out: the ids of some main tasks, and tasks in no group, that are old enough to prune,
---newest first; and `after` if there may be more.
function prune.reads.prunable(args)
  local lanes = args.failed and { 'completed', 'cancelled', 'skipped', unpack(state_index.LANES_OF.failed) }
    or { 'completed', 'cancelled', 'skipped' }
  local reply = { ids = {} }
  for _, member in ipairs((state_index.range(lanes, nil, MEMBERS_A_PAGE, args.after, true))) do
    local group, root = string.match(member, '^(%a(%d+))')
    if group ~= reply.after then
      if reply.after and budget.is_spent() then break end
      reply.after = group
      if is_prunable(records.get(root), args) then table.insert(reply.ids, root) end
    end
  end
  return reply
end

---@param dependent Task
function prune.note_dependent(dependent)
  local run = continuations.run
  if dependent.root ~= run.args.id and scratch.mark('needs:', dependent.root) then
    table.insert(run.outcome.needed_by, dependent.root)
  end
end

---@param task Task
function prune.count(task)
  local outcome = continuations.run.outcome
  outcome.count = outcome.count + 1
  walks.each('dependents', task.id, prune.note_dependent)
end

---@param phase fun()
---@return Phase
local function unless_spared(phase)
  return function(args, outcome)
    if not args.pretend and not outcome.needed_by[1] then phase() end
  end
end

---In: id, older_than, failed, if_stalled, and pretend for a dry run. Deletes it unless any other task depends on it.
---Out: count, which is 0 if it is not to be pruned; group, its name; needed_by, the roots of those other tasks.
---@type Operation
prune.operations.prune = {
  phases = {
    function(args, outcome)
      local top = records.find(args.id)
      outcome.count, outcome.needed_by = 0, {}
      if not top or top.parent ~= '' or not is_prunable(top, args) then return end
      outcome.group = top.extra.group
      delete.doom(top)
    end,
    function() walks.each('scratch', 'doomed', prune.count) end,
    unless_spared(delete.cut_edges),
    unless_spared(delete.erase),
  },
  reply = function(outcome) return { count = outcome.count, group = outcome.group, needed_by = outcome.needed_by } end,
}

return prune
