-- A workspace's figures, for monitoring.
local call = require('runtime.call')
local direct = require('runtime.direct')
local attempt_metrics = require('model.attempt_metrics')
local keys = require('runtime.keys')
local status = require('reads.status')

local metrics = { reads = {} }

---Out: counts, workers, and the attempts' figures.
function metrics.reads.metrics()
  local counted = attempt_metrics.all()
  local workers = direct.call('ZCOUNT', keys.named.leases, call.clock, '+inf')
  return { counts = status.count(), figures = counted, durations = attempt_metrics.DURATIONS, workers = workers }
end

return metrics
