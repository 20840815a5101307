-- A full Redis still takes the results of running tasks. So that those can't grow until the server is killed, workers
-- start nothing while it is well past its maxmemory.
local call = require('runtime.call')
local hashes = require('runtime.hashes')

local memory_pressure = {}

local MARGIN, LEAST_MARGIN = 0.2, 16 * 1048576

function memory_pressure.measure()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return end -- this user may not ask
  local used, most =
    tonumber(string.match(info, 'used_memory:(%d+)') or 0), tonumber(string.match(info, '\nmaxmemory:(%d+)') or 0)
  local overfull = most > 0 and used > most + math.max(most * MARGIN, LEAST_MARGIN) and '1'
  if overfull ~= call.overfull then hashes.set('meta', 'overfull', overfull) end
end

return memory_pressure
