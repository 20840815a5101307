-- Request ids, by which a repeated call gets its first outcome, and receipts, by which a caller whose operation was
-- suspended gets its outcome from whoever finished it.
local call = require('runtime.call')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local writes = require('runtime.writes')

local requests = {}

local LIFE = '600000'

---A caller's own request id has a digest of its arguments after a slash.
---@param request string
---@return string key
---@return string digest
local function split(request)
  local id, digest = string.match(request, '^([^/]*)(.*)')
  return keys.of('request', id), digest
end

---@param request string
---@param outcome table
function requests.remember(request, outcome)
  local key, digest = split(request)
  writes.queue('SET', key, cjson.encode({ content = digest, outcome = outcome }), 'PX', LIFE)
end

---@param request string
---@return table? outcome
function requests.recall(request)
  local key, digest = split(request)
  local stored = direct.call('GET', key)
  local earlier = stored and cjson.decode(stored)
  if earlier and earlier.content ~= digest then
    call.refuse('conflict', 'That request id was already used for another call, so nothing was changed. Use a new one.')
  end
  return earlier and earlier.outcome or nil
end

---@return string
function requests.new_receipt()
  local number = numbers.text(hashes.counter('receipts') + 1)
  hashes.set('meta', 'receipts', number)
  return 'receipt:' .. call.clock .. ':' .. number
end

return requests
