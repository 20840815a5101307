-- The index of tasks by state. Every task is in exactly one lane, which is its state or a part of that.
--
-- The index is one sorted set, so one command moves all of a call's tasks. A task's score is its lane's number and then
-- its root, and its member is its root and then its id. So it pages and counts both the workspace and any single group.
--
-- The lanes `groups` and `tag:NAME` are sorted sets of their own, with the same members and no scores.
local constants = require('constants')
local direct = require('runtime.direct')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')

local state_index = {}

local text, LANE_WIDTH = numbers.text, constants.LANE_WIDTH

local AGENT = { 'ready:agent:1', 'ready:agent:2', 'ready:agent:3' }
local WORKER = { 'ready:worker:1', 'ready:worker:2', 'ready:worker:3' }
state_index.AGENT, state_index.WORKER = AGENT, WORKER

---@type table<State, string[]>
state_index.LANES_OF = {
  pending = { 'pending', 'pending:outside', 'pending:held' },
  scheduled = { 'scheduled' },
  ready = { AGENT[1], WORKER[1], AGENT[2], WORKER[2], AGENT[3], WORKER[3] },
  running = { 'running', 'running:container' },
  verifying = { 'verifying' },
  completed = { 'completed' },
  failed = { 'failed', 'failed:container' },
  cancelled = { 'cancelled' },
}

---Each lane's lowest score. Adding a task's root gives its own.
---@type table<string, integer>
local START = {}
for number, lane in ipairs(constants.LANES) do
  START[lane] = number * LANE_WIDTH
end
state_index.START = START

local OF_CONTAINER = { running = 'running:container', failed = 'failed:container' }

---@param task Task
---@return string|false
function state_index.lane_of(task)
  local state = task.state
  if state == 'ready' then
    return (task.handler == '' and AGENT or WORKER)[task.priority]
  elseif state == 'pending' then
    return task.extra.held_by and 'pending:held' or task.extra.outside and 'pending:outside' or state
  end
  return task.counts and OF_CONTAINER[state] or state ~= 'deleted' and state
end

---@param lane string `groups`, or `tag:` and a tag
---@return string
function state_index.key(lane) return keys.of('lane', lane) end

-- A letter for the length makes numbers sort as text: 9 is "a9" and 10 is "b10".
local LENGTHS = { 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l', 'm', 'n' }

---@param root string
---@param id string
---@return string
function state_index.member(root, id) return LENGTHS[#root] .. root .. LENGTHS[#id] .. id end

---@param lane string
---@param root? string
---@return string lowest
---@return string highest
local function scores(lane, root)
  local lowest = START[lane] + (root or 0)
  return text(lowest), text(root and lowest or lowest + LANE_WIDTH - 1)
end

---@param lane string
---@param root? string
---@return integer
function state_index.count(lane, root) return direct.call('ZCOUNT', keys.named.index, scores(lane, root)) end

---How many members of the index come before a place in a lane. No task need be at that place any more.
---@param lane string
---@param place string a member
---@return integer
local function rank_of(lane, place)
  local key, score = keys.named.index, scores(lane, string.match(place, '%d+'))
  local low, high = direct.call('ZCOUNT', key, '-inf', '(' .. score), direct.call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if direct.call('ZRANGE', key, middle, middle)[1] < place then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

---@alias Range fun(lane: string, root: string?, limit: integer, after: string?, is_descending: boolean?): string[]

---@type Range
local function range_of_state(lane, root, limit, after, is_descending)
  local key, lowest, highest = keys.named.index, scores(lane, root)
  if not after and is_descending then
    return direct.call('ZREVRANGEBYSCORE', key, highest, lowest, 'LIMIT', 0, limit)
  end
  if not after then return direct.call('ZRANGEBYSCORE', key, lowest, highest, 'LIMIT', 0, limit) end
  if direct.call('ZCOUNT', key, lowest, highest) == 0 then return {} end
  if is_descending then
    local last = rank_of(lane, after) - 1
    local first = math.max(last - limit + 1, direct.call('ZCOUNT', key, '-inf', '(' .. lowest))
    return first <= last and direct.call('ZREVRANGE', key, -1 - last, -1 - first) or {}
  end
  local first = rank_of(lane, after .. '0') -- the least text that is past `after`
  local last = math.min(first + limit, direct.call('ZCOUNT', key, '-inf', highest)) - 1
  return first <= last and direct.call('ZRANGE', key, first, last) or {}
end

---@type Range
local function range_of_own_set(lane, root, limit, after, is_descending)
  local group = root and LENGTHS[#root] .. root
  local from, to = group and '[' .. group or '-', group and '(' .. group .. 'z' or '+'
  if is_descending then
    from, to = to, from
  end
  local command = is_descending and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX'
  return direct.call(command, state_index.key(lane), after and '(' .. after or from, to, 'LIMIT', 0, limit)
end

---The first members of some lanes.
---@param lanes string[]
---@param root? string only those of this group
---@param limit integer
---@param after? string a member
---@param is_descending? boolean
---@return string[] members
---@return table<string, string> lane_of_member
function state_index.range(lanes, root, limit, after, is_descending)
  -- A place in another group would take the range outside this one.
  if after and root and string.match(after, '%d+') ~= root then after = nil end
  local members, found_in, sources = {}, {}, 0
  for _, lane in ipairs(lanes) do
    local found = (START[lane] and range_of_state or range_of_own_set)(lane, root, limit, after, is_descending)
    for _, member in ipairs(found) do
      members[#members + 1], found_in[member] = member, lane
    end
    if #found > 0 then sources = sources + 1 end
  end
  if sources > 1 then table.sort(members, is_descending and function(a, b) return a > b end or nil) end
  for i = #members, limit + 1, -1 do
    members[i] = nil
  end
  return members, found_in
end

---@param members string[]
---@return string[]
function state_index.ids(members)
  local ids = {}
  for i, member in ipairs(members) do
    ids[i] = string.match(member, '%d+$')
  end
  return ids
end

return state_index
