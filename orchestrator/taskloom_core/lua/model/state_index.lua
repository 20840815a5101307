-- The index of tasks by state. Every task is in exactly one lane.
--
-- A lane is a sorted set ordered by member, and a member is the task's root and then its id. So one
-- index pages and counts both the workspace and any single group.
local lanes = {}

lanes.AGENT = { 'ready:agent:1', 'ready:agent:2', 'ready:agent:3' }
lanes.WORKER = { 'ready:worker:1', 'ready:worker:2', 'ready:worker:3' }
lanes.STATES = { 'pending', 'scheduled', 'ready', 'running', 'verifying', 'completed', 'failed', 'cancelled' }
lanes.OF_STATE = {
  pending = { 'pending', 'pending:outside' },
  scheduled = { 'scheduled' },
  ready = { lanes.AGENT[1], lanes.WORKER[1], lanes.AGENT[2], lanes.WORKER[2], lanes.AGENT[3], lanes.WORKER[3] },
  running = { 'running', 'running:container' },
  verifying = { 'verifying' },
  completed = { 'completed' },
  failed = { 'failed', 'failed:container' },
  cancelled = { 'cancelled' },
}

function lanes.of(task)
  local state = task.state
  if state == 'ready' then
    return (task.handler == '' and lanes.AGENT or lanes.WORKER)[task.priority]
  elseif state == 'pending' then
    return task.more.outside and 'pending:outside' or state
  elseif task.more.counts and (state == 'running' or state == 'failed') then
    return state .. ':container'
  end
  return state
end

function lanes.key(lane)
  return call.prefix .. 'lane:' .. lane
end

-- A letter for the length makes numbers sort as text: 9 is "a9" and 10 is "b10".
local LENGTHS = { 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l', 'm', 'n' }

function lanes.member(root, id)
  return LENGTHS[#root] .. root .. LENGTHS[#id] .. id
end

function lanes.id(member)
  return string.match(member, '%d+$')
end

local function bounds(root)
  if not root then return '-', '+' end
  local group = LENGTHS[#root] .. root
  return '[' .. group, '(' .. group .. 'z'
end

function lanes.count(lane, root)
  return redis.call('ZLEXCOUNT', lanes.key(lane), bounds(root))
end

-- The first `limit` members of some lanes that come after `after`, and the lane of each.
function lanes.range(names, root, limit, after, descending)
  local from, to = bounds(root)
  if descending then from, to = to, from end
  -- A place in another group would take the range outside this one.
  if after and (not root or string.match(after, '%d+') == root) then from = '(' .. after end
  local command, members, found_in, sources = descending and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX', {}, {}, 0
  for _, lane in ipairs(names) do
    local found = redis.call(command, lanes.key(lane), from, to, 'LIMIT', 0, limit)
    for _, member in ipairs(found) do
      members[#members + 1] = member
      found_in[member] = lane
    end
    if #found > 0 then sources = sources + 1 end
    if #found == limit then to = '[' .. found[limit] end
  end
  if sources > 1 then
    table.sort(members, descending and function(a, b) return a > b end or nil)
  end
  for i = #members, limit + 1, -1 do
    members[i] = nil
  end
  return members, found_in
end

function lanes.ids(members)
  local ids = {}
  for i, member in ipairs(members) do
    ids[i] = lanes.id(member)
  end
  return ids
end

return lanes
