-- The workspace's event stream: one entry for each call that changed something people can see.
--
--   tasks    "7:ready 8:deleted"
--   groups   the ids of the roots of those tasks, or a topic
--   offered  "1" when a task became ready for agents
local events = {}

local KEPT = 1000

local changes, roots, seen, offered

function events.open()
  changes, roots, seen, offered = {}, {}, {}, '0'
end

function events.add(task)
  if call.space ~= '' then return end -- only that something in it changed is announced
  changes[#changes + 1] = task.id .. ':' .. task.state
  if not seen[task.root] then
    seen[task.root] = true
    roots[#roots + 1] = task.root
  end
  if task.state == 'ready' and task.handler == '' then offered = '1' end
end

-- Tells listeners of a change to something that is not a task.
function events.announce(topic)
  roots[#roots + 1] = topic
end

steps.operations.announce = {
  concurrent = true,
  phases = { function(args) events.announce(args.topic) end },
}

function events.flush()
  if #roots == 0 then return end
  call.write('XADD', call.workspace_prefix .. 'events', 'MAXLEN', '~', KEPT, '*',
    'tasks', table.concat(changes, ' '), 'groups', table.concat(roots, ' '), 'offered', offered)
end

function events.latest()
  local last = redis.call('XREVRANGE', call.prefix .. 'events', '+', '-', 'COUNT', 1)[1]
  return last and last[1] or '0-0'
end

return events
