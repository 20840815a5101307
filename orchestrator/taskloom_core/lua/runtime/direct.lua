-- Commands that go to Redis at once, past the cache and the buffer of writes, and are counted against the budget.
-- Nearly all are reads. The few writes are made only where the call can no longer be refused.
local budget = require('runtime.budget')

local direct = {}

---@param command string
---@param ... string|number
---@return any
function direct.call(command, ...)
  local reply, cost = redis.call(command, ...), 0.25
  if type(reply) == 'table' then
    for i = 1, #reply do
      cost = cost + 0.1 + (type(reply[i]) == 'string' and #reply[i] / budget.BYTES_A_UNIT or 0)
    end
  end
  budget.spent = budget.spent + cost
  return reply
end

return direct
