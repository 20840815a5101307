-- The index of tasks by state. Every task is in exactly one lane, which is its state or a part of that.
--
-- The index is one sorted set, so one command moves all of a call's tasks. A task's score is its lane's number and then
-- its root, and its member is its root and then its id. So it pages and counts both the workspace and any single group.
--
-- The lanes `groups`, `tag:NAME` and the side lanes are sorted sets of their own, with the same members and no scores.
local constants = require('constants')
local direct = require('runtime.direct')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')

local state_index = {}

local text, LANE_WIDTH = numbers.text, constants.LANE_WIDTH

local AGENT = { 'ready:agent:1', 'ready:agent:2', 'ready:agent:3' }
local WORKER = { 'ready:worker:1', 'ready:worker:2', 'ready:worker:3' }
local ASSIGNED = { 'ready:assigned:1', 'ready:assigned:2', 'ready:assigned:3' }
state_index.AGENT, state_index.WORKER, state_index.ASSIGNED = AGENT, WORKER, ASSIGNED

---@type table<State, string[]>
state_index.LANES_OF = {
  pending = { 'pending', 'pending:outside', 'pending:held', 'pending:signal', 'pending:limit' },
  scheduled = { 'scheduled' },
  ready = { AGENT[1], WORKER[1], ASSIGNED[1], AGENT[2], WORKER[2], ASSIGNED[2], AGENT[3], WORKER[3], ASSIGNED[3] },
  running = { 'running', 'running:container', 'running:asking' },
  verifying = { 'verifying' },
  completed = { 'completed' },
  failed = { 'failed', 'failed:container', 'failed:allowed' },
  cancelled = { 'cancelled' },
  skipped = { 'skipped' },
}

---Each lane's lowest score. Adding a task's root gives its own.
---@type table<string, integer>
local START = {}
for number, lane in ipairs(constants.LANES) do
  START[lane] = number * LANE_WIDTH
end
state_index.START = START

local OF_HOLD = { signal = 'pending:signal', limit = 'pending:limit' }

---@param task Task
---@return string|false
function state_index.lane_of(task)
  local state, extra = task.state, task.extra
  if state == 'running' then
    if task.counts then return extra.held_by and state or 'running:container' end
    return extra.questions and task.handler == '' and 'running:asking' or state
  elseif state == 'ready' then
    return (task.handler ~= '' and WORKER or extra.assignee and ASSIGNED or AGENT)[task.priority]
  elseif state == 'pending' then
    if extra.held_by then return OF_HOLD[extra.held_by] or 'pending:held' end
    return extra.outside and 'pending:outside' or state
  elseif state == 'failed' then
    return extra.fate == 'excused' and 'failed:allowed' or task.counts and 'failed:container' or state
  end
  return state ~= 'deleted' and state
end

---@param assignee string
---@param priority integer
---@return string
function state_index.lane_for(assignee, priority) return 'for:' .. priority .. ':' .. assignee end

---A second lane, for a task that is ready for one assignee, or that waits for a signal.
---@param task Task
---@return string?
function state_index.side_lane_of(task)
  local extra = task.extra
  if extra.assignee and task.state == 'ready' then return state_index.lane_for(extra.assignee, task.priority) end
  return extra.held_by == 'signal' and 'signal:' .. extra.signal or nil
end

---@param lane string one that has a sorted set of its own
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
