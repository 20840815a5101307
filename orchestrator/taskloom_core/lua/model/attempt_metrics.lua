-- Counts ended attempts, for metrics. In the hash `figures`, "handler outcome N" counts them by their place among
-- DURATIONS, and "handler" adds up their time.
local call = require('runtime.call')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')

local attempt_metrics = { DURATIONS = { 10, 100, 1000, 10000, 60000, 600000, 3600000 } }

local DURATIONS, digits = attempt_metrics.DURATIONS, numbers.digits

---@type table<string, integer>?
local tally

function attempt_metrics.open() tally = nil end

---@param task Task
---@param outcome string
function attempt_metrics.count(task, outcome)
  local took, bucket, handler = call.now - task.started, 1, task.handler
  while DURATIONS[bucket] and took > DURATIONS[bucket] do
    bucket = bucket + 1
  end
  local figure = handler .. ' ' .. outcome .. ' ' .. digits[bucket]
  tally = tally or {}
  tally[figure] = (tally[figure] or 0) + 1
  if took > 0 then tally[handler] = (tally[handler] or 0) + took end
end

function attempt_metrics.flush()
  if not tally then return end
  for figure, amount in pairs(tally) do
    redis.call('HINCRBY', keys.named.figures, figure, digits[amount])
  end
end

return attempt_metrics
