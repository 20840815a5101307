-- A full Redis still takes the results of running tasks. So that those can't grow until the server is killed,
-- workers start nothing while it is well past its maxmemory.
local room = {}

local MARGIN, LEAST_MARGIN = 0.2, 16 * 1048576
local NO_STARTS = { concurrency = 0 }
local EVERY_HANDLER_HELD = { __index = function() return NO_STARTS end }

function room.measure()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return end -- this user may not ask
  local used, most = tonumber(string.match(info, 'used_memory:(%d+)')), tonumber(string.match(info, '\nmaxmemory:(%d+)'))
  local overfull = used and most and most > 0 and used > most + math.max(most * MARGIN, LEAST_MARGIN) and '1' or false
  if overfull ~= call.overfull then tables.set('meta', 'overfull', overfull) end
end

function room.hold_workers()
  call.limits = setmetatable({}, EVERY_HANDLER_HELD)
end

return room
