-- Says in which of our files, and on which line, an error was raised. Redis knows only the one assembled source.
local constants = require('constants')

local tracebacks = {}

local MOST_LEVELS = 12

---@param line integer of the assembled source, as Redis counts
---@return string?
local function place(line)
  line = line - constants.FIRST_LINE
  for i = #constants.FILES, 1, -1 do
    local name, start = constants.FILES[i][1], constants.FILES[i][2]
    if line > start then return name .. ':' .. line - start end
  end
  return nil
end

---A message handler for `xpcall`. A refusal is left as it is, and anything else becomes text with the places added.
---@param problem any
---@return any
function tracebacks.locate(problem)
  if type(problem) == 'table' and (problem.refusal or problem.located) then return problem end
  local places = {}
  -- Redis has no `debug` library, but `error` can name the line of any level of the stack.
  for level = 3, MOST_LEVELS do
    local line = string.match(select(2, pcall(error, '', level)) or '', ':(%d+): $')
    places[#places + 1] = line and place(line + 0)
  end
  local message = string.gsub(tostring(type(problem) == 'table' and problem.err or problem), '^[^ ]*:%d+: ', '')
  return {
    located = (places[1] or 'Lua')
      .. ': '
      .. message
      .. (places[2] and ' (from ' .. table.concat(places, ', ', 2) .. ')' or ''),
  }
end

return tracebacks
