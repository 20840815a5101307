-- Brings tasks' states and tickets in line with their records, once `doctor --repair` has corrected those.
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local layout = require('rq.layout')
local limit = require('model.holds.limit')
local records = require('model.records')
local tickets = require('rq.tickets')

local repair = { operations = {} }

---@param id string
function repair.mend_one(id)
  local task = records.find(id)
  if not task then return end
  gate.follow_fate(task)
  if task.extra.parked then continuations.at_close('act', limit.admit, task.extra.parked.allowance) end
  if task.extra.held_by == 'question' then gate.reconsider(task) end
  if task.counts then
    container_counts.recount(task)
    return
  end
  if task.state == 'ready' or task.state == 'scheduled' and task.waits > 0 then
    gate.apply(task, 'withdraw', gate.ENGINE)
  elseif task.ticket == 'queued' then
    tickets.set(task, '')
    records.touch(task)
  elseif task.ticket == 'started' and not layout.status(layout.job_id(id, task.serial)) then
    gate.apply(task, 'release', gate.ENGINE, 'interrupted')
  end
  gate.offer(task)
end

---In: ids.
---@type Operation
repair.operations.mend = {
  phases = {
    function(args)
      for _, id in ipairs(args.ids) do
        continuations.push(repair.mend_one, id)
      end
    end,
  },
}

return repair
