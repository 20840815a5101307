-- Counts ended attempts, for metrics. In the hash `figures`, "handler outcome N" counts them by their place among
-- DURATIONS, and "handler" adds up their time.
--
-- Attempts that workers report are added up in the library's own memory, and stored by the next heartbeat. So if Redis
-- dies, up to a second's worth go uncounted.
local call = require('runtime.call')
local direct = require('runtime.direct')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')

local attempt_metrics = { DURATIONS = { 10, 100, 1000, 10000, 60000, 600000, 3600000 } }

local DURATIONS, digits = attempt_metrics.DURATIONS, numbers.digits

---@alias Tally table<string, integer>

---@type Tally? those of this call, which a refusal drops
local tally
---@type table<string, Tally> those that workers have reported, by workspace
local unstored = {}

function attempt_metrics.open() tally = nil end

---@param task Task
---@param outcome string
function attempt_metrics.count(task, outcome)
  local took, bucket, handler = call.now - task.started, 1, task.handler
  while DURATIONS[bucket] and took > DURATIONS[bucket] do
    bucket = bucket + 1
  end
  local figure, counted = handler .. ' ' .. outcome .. ' ' .. digits[bucket], nil
  if task.reported then
    counted = unstored[call.workspace] or {}
    unstored[call.workspace] = counted
  else
    counted = tally or {}
    tally = counted
  end
  counted[figure] = (counted[figure] or 0) + 1
  if took > 0 then counted[handler] = (counted[handler] or 0) + took end
end

---Only the commit may call this.
function attempt_metrics.flush()
  if not tally then return end
  for figure, amount in pairs(tally) do
    redis.call('HINCRBY', keys.named.figures, figure, digits[amount])
  end
end

---Has this call store what workers have reported. It must be one that can't be refused.
function attempt_metrics.store_reported()
  tally = tally or {}
  for figure, amount in pairs(call.format and unstored[call.workspace] or {}) do
    tally[figure] = (tally[figure] or 0) + amount
  end
  unstored[call.workspace] = nil
end

---@return Tally
function attempt_metrics.all()
  local counted, stored = {}, direct.call('HGETALL', keys.named.figures)
  for i = 1, #stored, 2 do
    counted[stored[i]] = stored[i + 1] + 0
  end
  for figure, amount in pairs(call.format and unstored[call.workspace] or {}) do
    counted[figure] = (counted[figure] or 0) + amount
  end
  return counted
end

return attempt_metrics
