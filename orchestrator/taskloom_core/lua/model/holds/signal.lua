-- Holds a task until its group has been sent a signal of some name, and then completes it with that one's payload.
local budget = require('runtime.budget')
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local group_signals = require('model.group_signals')
local records = require('model.records')
local state_index = require('model.state_index')

local signal = { operations = {} }

local A_STEP = 200

---@param task Task
local function expire(task)
  local extra = task.extra
  local problem = string.format('The signal "%s" did not come within %g s.', extra.signal, extra.signal_timeout / 1000)
  gate.apply(task, 'expire', gate.ENGINE, problem)
end

---@param id string
function signal.deliver(id)
  local task = records.find(id)
  local first = task and task.extra.held_by == 'signal' and group_signals.first(task.root, task.extra.signal)
  if not (task and first) then return end
  budget.spent = budget.spent + 2
  if task.due > 0 and task.due < first.at then -- nothing was sweeping when its time ran out
    expire(task)
  else
    gate.apply(task, 'receive', gate.ENGINE, first)
    continuations.report('received', id)
  end
end

---@type Hold
signal.hold = {
  name = 'signal',
  rank = 95,
  option = 'signal',
  place = function(task)
    local extra = task.extra
    if group_signals.first(task.root, extra.signal) then continuations.at_close('act', signal.deliver, task.id) end
    return 'pending', extra.signal_timeout and call.now + extra.signal_timeout
  end,
  expire = expire,
  explain = function(task)
    local name, group = task.extra.signal, records.get(task.root).extra.group or ''
    return string.format('it waits for the signal "%s". Send that with `taskloom signal %s %s`.', name, group, name)
  end,
}

---@param root string
---@param name string
---@param after? string
function signal.wake(root, name, after)
  local members = state_index.range({ 'signal:' .. name }, root, A_STEP, after)
  if members[A_STEP] then continuations.push(signal.wake, root, name, members[A_STEP]) end
  for _, id in ipairs(state_index.ids(members)) do
    signal.deliver(id)
  end
end

---In: group, name, payload (JSON), user. Out: the group's name, and the tasks that the signal completed.
---@type Operation
signal.operations.signal = {
  phases = {
    function(args, outcome)
      local main = records.group(args.group)
      group_signals.require_room(main, #args.payload)
      group_signals.add(main, { name = args.name, by = args.user, at = call.now, payload = args.payload })
      args.payload, outcome.group_id = nil, main.extra.group
      signal.wake(main.id, args.name)
    end,
  },
}

return signal
