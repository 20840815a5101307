-- A workspace's figures, for monitoring.
local call = require('runtime.call')
local direct = require('runtime.direct')
local attempt_metrics = require('model.attempt_metrics')
local keys = require('runtime.keys')
local lists = require('reads.lists')
local status = require('reads.status')

local metrics = { reads = {} }

---Out: counts, workers, and the attempts' figures.
function metrics.reads.metrics()
  local counted = attempt_metrics.all()
  local workers = direct.call('ZCOUNT', keys.named.leases, call.clock, '+inf')
  local counts, by_lane = status.count()
  local waiting = {
    person = lists.reads.inbox({ limit = 0 }).count,
    signal = by_lane['pending:signal'],
    limit = by_lane['pending:limit'],
  }
  local schedules = direct.call('HLEN', keys.named.schedules)
  return {
    counts = counts,
    waiting_for = waiting,
    allowed_failures = by_lane['failed:allowed'],
    schedules = schedules,
    figures = counted,
    durations = attempt_metrics.DURATIONS,
    workers = workers,
  }
end

return metrics
