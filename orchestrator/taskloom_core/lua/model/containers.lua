-- Parents and children: making containers and groups, and joining or leaving them.
local family = {}

function family.no_children()
  return { pending = 0, ready = 0, running = 0, paused = 0, failed = 0, completed = 0, cancelled = 0 }
end

function family.size(container)
  local size = 0
  for _, count in pairs(container.more.counts) do
    size = size + count
  end
  return size
end

function family.name_group(main, name)
  name = name or 'g' .. main.id
  while tables.get('groups', name) do
    name = name .. '-'
  end
  main.more.group = name
  tables.set('groups', name, main.id)
  call.batch('ZADD', lanes.key('groups'), '0', lanes.member(main.id, main.id))
end

-- The number of containers above a task.
function family.depth(task)
  local parent = records.parent(task)
  return parent and parent.more.depth + 1 or 0
end

function family.require_depth(depth)
  if depth > MOST_DEPTH then
    call.refuse('invalid', 'That would nest tasks ' .. depth .. ' deep, and the limit is ' .. MOST_DEPTH .. '.')
  end
end

-- Refuses unless `parent` can take `levels` more levels of subtasks. Its holder counts as running it.
function family.require_open(parent, levels, held)
  local state = held and 'running' or parent.state
  if state == 'completed' or state == 'cancelled' or not parent.more.counts and (state == 'failed' or state == 'verifying') then
    call.refuse('conflict', records.label(parent) .. " can't take subtasks: it is " .. state .. '. Reopen or retry it first.')
  end
  family.require_depth(family.depth(parent) + levels)
end

function family.make_container(task)
  tickets.set(task, '')
  task.token, task.due = '', 0
  task.more.counts, task.more.depth = family.no_children(), family.depth(task)
  if task.parent == '' and not task.more.group then family.name_group(task) end
  records.announce(task)
  states.recount(task)
end

-- Turns a container with no children back into a task that someone has to do.
function family.make_leaf(task)
  local more = task.more
  more.counts, more.depth, more.cancelled, more.closed, more.reopened, more.expanded = nil, nil, nil, nil, nil, nil
  if more.verdict and task.state ~= 'completed' then states.drop_verdict(task) end
  if task.state ~= 'completed' and task.state ~= 'cancelled' then states.transition(task, 'pending', true) end
  records.announce(task)
  states.recount(task)
end

function family.attach(task, parent)
  local counts = parent.more.counts
  task.parent, task.root = parent.id, parent.root
  counts[task.standing] = counts[task.standing] + 1
  if not steps.operation.args.restoring then parent.more.closed, parent.more.reopened = nil, nil end
  lists.append('children', parent.id, task.id)
  records.touch(parent)
  states.recount(parent)
end

function family.detach(task)
  local parent = records.parent(task)
  if not parent then return end
  local counts = parent.more.counts
  counts[task.standing], task.parent = counts[task.standing] - 1, ''
  lists.remove('children', parent.id, task.id)
  records.announce(parent)
  -- Taking a child away never reopens a finished container.
  if parent.state == 'completed' and counts.completed == 0 then parent.more.closed = true end
  if parent.state == 'cancelled' then parent.more.cancelled = true end
  if family.size(parent) == 0 and not parent.more.group then
    family.make_leaf(parent)
    states.offer(parent)
  else
    states.recount(parent)
  end
end

return family
