-- The limits on a handler, for all workers together: how many of its tasks run at once, and start in a minute.
local call = require('runtime.call')
local direct = require('runtime.direct')
local keys = require('runtime.keys')
local queue_counts = require('rq.queue_counts')
local numbers = require('runtime.numbers')
local stopping = require('model.stopping')
local writes = require('runtime.writes')

local rate_limits = {}

local MINUTE = 60000

---@param handler string
---@return number allowed how many more may start now
---@return integer? wait if the rate or a stopping attempt is what limits that, how soon another may start after those
function rate_limits.allowance(handler)
  local limit, allowed = call.limits[handler], math.huge
  if call.overfull then return 0 end -- see memory_pressure.lua
  if not limit then return allowed end
  local stopped = limit.concurrency and stopping.count(handler) or 0
  if limit.concurrency then allowed = limit.concurrency - queue_counts.running(handler) - stopped end
  local freed_in = stopped > 0 and stopping.WAIT or nil
  if not limit.per_minute then return allowed, freed_in end
  local left, wait = rate_limits.left_this_minute(handler, limit.per_minute, allowed)
  return wait and left or allowed, wait or freed_in
end

---@param name string a handler, or an allowance of holds/limit.lua
---@param per_minute integer
---@param wanted number
---@return integer left
---@return integer? wait unless more are left than are wanted
function rate_limits.left_this_minute(name, per_minute, wanted)
  local key, since = keys.of('starts', name), '(' .. numbers.text(call.now - MINUTE)
  local left = per_minute - direct.call('ZCOUNT', key, since, '+inf')
  if left > 0 and left > wanted then return left end
  local oldest = direct.call('ZRANGEBYSCORE', key, since, '+inf', 'WITHSCORES', 'LIMIT', math.max(0, -left), 1)
  return math.max(0, left), math.min(MINUTE, (oldest[2] or call.now) + MINUTE - call.now)
end

---@param task Task one that has just started
---@param name string
function rate_limits.count_start(task, name)
  local key = keys.of('starts', name)
  writes.batch('ZADD', key, call.clock, task.token)
  writes.queue('ZREMRANGEBYSCORE', key, '-inf', numbers.text(call.now - MINUTE))
  writes.queue('PEXPIRE', key, 2 * MINUTE)
end

return rate_limits
