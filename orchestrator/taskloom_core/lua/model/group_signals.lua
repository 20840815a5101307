-- The signals that a group has been sent, in order. In the hash `signals`, "7:2" is the second of main task 7, as a
-- line of our JSON and then its payload, and "7 paid" is the number of its first of that name.
local call = require('runtime.call')
local constants = require('constants')
local hashes = require('runtime.hashes')
local records = require('model.records')

---@alias Signal {name: string, by: string, at: integer, payload: string}

local group_signals = {}

---@param root string
---@param number integer|string
---@return Signal
local function read(root, number)
  local text = hashes.get('signals', root .. ':' .. number) or ''
  local line_end = string.find(text, '\n', 1, true) or 0
  local signal = cjson.decode(string.sub(text, 1, line_end))
  signal.payload = string.sub(text, line_end + 1)
  return signal
end

---@param root string
---@param name string
---@return Signal?
function group_signals.first(root, name)
  local number = hashes.get('signals', root .. ' ' .. name)
  return number and read(root, number) or nil
end

---@param main Task
---@return Signal[]
function group_signals.all(main)
  local found = {}
  for number = 1, main.extra.signals or 0 do
    found[number] = read(main.id, number)
  end
  return found
end

---@param main Task
---@param bytes integer
function group_signals.require_room(main, bytes)
  local extra, most, most_bytes = main.extra, constants.MOST_SIGNALS, constants.MOST_SIGNAL_BYTES
  if (extra.signals or 0) < most and (extra.signal_bytes or 0) + bytes <= most_bytes then return end
  local template = 'Group "%s" has no room for that signal: a group keeps %d, of %d bytes in all, until it is reset.'
  call.refuse('invalid', string.format(template, extra.group, most, most_bytes))
end

---@param main Task
---@param signal Signal
function group_signals.add(main, signal)
  local extra, by_name = main.extra, main.id .. ' ' .. signal.name
  extra.signals, extra.signal_bytes = (extra.signals or 0) + 1, (extra.signal_bytes or 0) + #signal.payload
  local about = cjson.encode({ name = signal.name, by = signal.by, at = signal.at })
  hashes.set('signals', main.id .. ':' .. extra.signals, about .. '\n' .. signal.payload)
  if not hashes.get('signals', by_name) then hashes.set('signals', by_name, tostring(extra.signals)) end
  records.announce(main)
end

---@param main Task
function group_signals.clear(main)
  for number, signal in ipairs(group_signals.all(main)) do
    hashes.set('signals', main.id .. ':' .. number, false)
    hashes.set('signals', main.id .. ' ' .. signal.name, false)
  end
  main.extra.signals, main.extra.signal_bytes = nil, nil
end

return group_signals
