-- How many tickets wait on each route, by priority, and how many of each handler's tasks are running.
--
-- A ticket's route is its handler's name, until a worker of another checkout meets it and sets it aside, as
-- "handler@checkout". So a workspace with one checkout pays nothing for that.
local call = require('runtime.call')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local layout = require('rq.layout')
local writes = require('runtime.writes')

---@class Load
---@field [1] integer waiting with high priority
---@field [2] integer with medium
---@field [3] integer with low
---@field [4] integer running
---@field before integer[] as it is stored

local queue_counts = { RUNNING = 4 }

local IDLE = { 0, 0, 0, 0 }

---@type table<string, Load>
local known = {}

function queue_counts.open()
  if next(known) then known = {} end
end

-- The last load that was read, which on a quiet route is the same from call to call.
local last_text, last_load = '', IDLE

---@param route string
---@return Load
function queue_counts.of(route)
  local load = known[route]
  if load then return load end
  local text = hashes.peek('load', route)
  if text and text ~= last_text then
    last_text, last_load = text, cjson.decode(text)
  end
  local before = text and last_load or IDLE
  -- selene: allow(mixed_table)
  load = { before[1], before[2], before[3], before[4], before = before }
  known[route] = load
  return load
end

---A quick no for the idle routes of a worker that has many.
---@param route string
---@return Load|false
function queue_counts.if_any(route) return known[route] or hashes.get('load', route) and queue_counts.of(route) end

---@param route string
---@return integer
function queue_counts.waiting(route)
  local load = queue_counts.of(route)
  return load[1] + load[2] + load[3]
end

---@param handler string
---@return integer
function queue_counts.running(handler) return queue_counts.of(handler)[queue_counts.RUNNING] end

---The routes on which tickets have been set aside.
---@return {route: string, handler: string, checkout: string}[]
function queue_counts.aside()
  local routes = {}
  for route, handler, checkout in string.gmatch(call.aside or '', '((%S+)@(%S+))') do
    routes[#routes + 1] = { route = route, handler = handler, checkout = checkout }
  end
  return routes
end

---A handler's own route, and those of its tickets that are set aside.
---@param handler string
---@return string[]
function queue_counts.routes(handler)
  local routes = { handler }
  for _, aside in ipairs(queue_counts.aside()) do
    if aside.handler == handler then routes[#routes + 1] = aside.route end
  end
  return routes
end

---@param route string
---@param is_waiting boolean
local function list_aside(route, is_waiting)
  local routes = { is_waiting and route or nil }
  for _, aside in ipairs(queue_counts.aside()) do
    if aside.route ~= route then routes[#routes + 1] = aside.route end
  end
  call.aside = routes[1] and table.concat(routes, ' ') or false
  hashes.set('meta', 'aside', call.aside)
end

---Stores a load that has changed, and wakes workers if there is now something for them.
---@param route string
---@param load Load
local function save(route, load)
  local before, waiting, handler = load.before, load[1] + load[2] + load[3], string.match(route, '^[^@]*')
  local is_worth_waking = call.limits[route] and (waiting > 0 or call.aside) and load[4] < before[4]
  for priority = 1, 3 do
    if before[priority] == 0 and load[priority] > 0 then
      is_worth_waking = true
      layout.list_queue(layout.queue(route, priority))
      writes.batch('SADD', keys.named.queues, handler)
    end
  end
  hashes.set(
    'load',
    route,
    waiting + load[4] > 0 and string.format('[%d,%d,%d,%d]', load[1], load[2], load[3], load[4])
  )
  if route ~= handler then list_aside(route, waiting > 0) end
  if is_worth_waking then writes.ring('work ' .. handler) end
end

function queue_counts.flush()
  for route, load in pairs(known) do
    local before = load.before
    if load[1] ~= before[1] or load[2] ~= before[2] or load[3] ~= before[3] or load[4] ~= before[4] then
      save(route, load)
    end
  end
end

return queue_counts
