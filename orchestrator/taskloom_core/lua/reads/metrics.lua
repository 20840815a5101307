-- A workspace's figures, for monitoring.
local call = require('runtime.call')
local direct = require('runtime.direct')
local figures = require('model.figures')
local keys = require('runtime.keys')
local status = require('reads.status')

local metrics = { reads = {} }

---Out: counts, workers, and the attempts' figures.
function metrics.reads.metrics()
  local counted, stored = {}, direct.call('HGETALL', keys.named.figures)
  for i = 1, #stored, 2 do
    counted[stored[i]] = stored[i + 1]
  end
  local workers = direct.call('ZCOUNT', keys.named.leases, call.clock, '+inf')
  return { counts = status.count(), figures = counted, durations = figures.DURATIONS, workers = workers }
end

return metrics
