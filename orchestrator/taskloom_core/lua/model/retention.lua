-- The index of main tasks, and tasks in no group, by when they ended. It is kept only while the workspace has a
-- retention. An entry is only a hint: the sweep's caller prunes it, which looks at the task itself.
local call = require('runtime.call')
local direct = require('runtime.direct')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local records = require('model.records')
local states = require('model.states')
local writes = require('runtime.writes')

local retention = { operations = {} }

local A_SWEEP = 50
local RETRY = 3600000 -- after which one that was spared, or whose pruner died, is looked at again

---@param task Task
---@return 'completed'|'failed'|nil
local function kind_of(task)
  if task.parent ~= '' or not states.has_ended[task.state] then return nil end
  return task.state == 'failed' and 'failed' or 'completed'
end

---@param task Task
local function index(task)
  local kind, periods = kind_of(task), call.automation and call.automation.retention
  if kind and periods and periods[kind] then
    writes.batch('ZADD', keys.of('ended', kind), numbers.text(task.changed), task.id)
  end
end

---@type Follower
retention.follower = { after = index }

---@return table[] expired the arguments of `prune` for each
---@return boolean may_be_more
function retention.take_expired()
  local expired, may_be_more = {}, false
  for kind, period in pairs(call.automation and call.automation.retention or {}) do
    local key, cutoff = keys.of('ended', kind), call.now - period
    local ids = direct.call('ZRANGEBYSCORE', key, '-inf', numbers.text(cutoff), 'LIMIT', 0, A_SWEEP)
    may_be_more = may_be_more or #ids == A_SWEEP
    for _, id in ipairs(ids) do
      local task = records.find(id)
      if task and kind_of(task) == kind then
        expired[#expired + 1] = { id = id, older_than = period, failed = kind == 'failed' }
        writes.batch('ZADD', key, numbers.text(cutoff + RETRY), id)
      else
        writes.batch('ZREM', key, id)
      end
    end
  end
  return expired, may_be_more
end

---In: ids. Indexes tasks that ended before the workspace had its retention.
---@type Operation
retention.operations.index_ended = {
  phases = {
    function(args)
      for _, id in ipairs(args.ids) do
        local task = records.find(id)
        if task then index(task) end
      end
    end,
  },
}

return retention
