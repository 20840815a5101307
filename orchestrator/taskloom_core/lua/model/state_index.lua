-- The index of tasks by state. Every task is in exactly one lane, which is its state or a part of that.
--
-- A lane is a sorted set ordered by member, and a member is the task's root and then its id. So one index pages and
-- counts both the workspace and any single group.
local direct = require('runtime.direct')
local keys = require('runtime.keys')

local state_index = {}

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

---@type table<string, string>
local KEY_NAMES = {}
for _, lanes in pairs(state_index.LANES_OF) do
  for _, lane in ipairs(lanes) do
    KEY_NAMES[lane] = 'lane:' .. lane
  end
end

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

---@param lane string also `groups`, or `tag:` and a tag, which are ordered in the same way
---@return string
function state_index.key(lane) return KEY_NAMES[lane] and keys.named[KEY_NAMES[lane]] or keys.of('lane', lane) end

-- A letter for the length makes numbers sort as text: 9 is "a9" and 10 is "b10".
local LENGTHS = { 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l', 'm', 'n' }

---@param root string
---@param id string
---@return string
function state_index.member(root, id) return LENGTHS[#root] .. root .. LENGTHS[#id] .. id end

---@param root? string
---@return string, string
local function bounds(root)
  if not root then return '-', '+' end
  local group = LENGTHS[#root] .. root
  return '[' .. group, '(' .. group .. 'z'
end

---@param lane string
---@param root? string
---@return integer
function state_index.count(lane, root) return direct.call('ZLEXCOUNT', state_index.key(lane), bounds(root)) end

---The first members of some lanes.
---@param lanes string[]
---@param root? string only those of this group
---@param limit integer
---@param after? string a member
---@param is_descending? boolean
---@return string[] members
---@return table<string, string> lane_of_member
function state_index.range(lanes, root, limit, after, is_descending)
  local from, to = bounds(root)
  if is_descending then
    from, to = to, from
  end
  -- A place in another group would take the range outside this one.
  if after and (not root or string.match(after, '%d+') == root) then from = '(' .. after end
  local command, members, found_in, sources = is_descending and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX', {}, {}, 0
  for _, lane in ipairs(lanes) do
    local found = direct.call(command, state_index.key(lane), from, to, 'LIMIT', 0, limit)
    for _, member in ipairs(found) do
      members[#members + 1], found_in[member] = member, lane
    end
    if #found > 0 then sources = sources + 1 end
    if #found == limit then to = '[' .. found[limit] end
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
