-- Parents and children: making containers and groups, and joining or leaving them.
local call = require('runtime.call')
local constants = require('constants')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local followers = require('model.followers')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local records = require('model.records')
local state_index = require('model.state_index')
local states = require('model.states')
local tickets = require('rq.tickets')
local writes = require('runtime.writes')

local containers = {}

---@param container Task
---@return integer
function containers.size(container)
  local size = 0
  for _, count in pairs(container.counts or {}) do
    size = size + count
  end
  return size
end

---@param main Task
---@param name? string It gains dashes until no other group has it.
function containers.name_group(main, name)
  name = name or ('g' .. main.id)
  while hashes.get('groups', name) do
    name = name .. '-'
  end
  main.extra.group = name
  hashes.set('groups', name, main.id)
  writes.batch('ZADD', state_index.key('groups'), '0', state_index.member(main.id, main.id))
end

---Gives the next places in a task's group.
---@param task Task
---@param count integer
---@return integer first
function containers.take_orders(task, count)
  local main = records.get(task.root)
  local first = (main.extra.last_order or 0) + 1
  main.extra.last_order = first + count - 1
  records.touch(main)
  return first
end

---@param task Task
---@return integer # how many containers are above it
local function depth_of(task)
  local parent = records.parent(task)
  return parent and parent.extra.depth + 1 or 0
end

---@param depth integer
function containers.require_depth(depth)
  if depth > constants.MOST_DEPTH then
    call.refuse(
      'invalid',
      string.format('That would nest tasks %d deep, and the limit is %d.', depth, constants.MOST_DEPTH)
    )
  end
end

---Refuses unless a task can take subtasks.
---@param parent Task
---@param levels integer how deep they nest
---@param token? string Whoever has the task's token may split it, even after the lease has lapsed.
function containers.require_open(parent, levels, token)
  local state = parent.state
  local has_own_work_ended = not parent.counts and (states.has_ended[state] or states.has_result[state])
  if not token and (states.is_closed[state] or has_own_work_ended) then
    call.refuse(
      'conflict',
      message_names.of(parent) .. " can't take subtasks: it is " .. state .. '. Reopen or retry it first.'
    )
  end
  if parent.extra.questions or parent.extra.signal then
    local what = parent.extra.signal and 'a signal' or 'the answer to a question'
    call.refuse('conflict', message_names.of(parent) .. " can't take subtasks: it waits for " .. what .. '.')
  end
  containers.require_depth(depth_of(parent) + levels)
end

---@param task Task
function containers.make_container(task)
  tickets.set(task, '')
  if task.extra.held_by then holds.release(task) end
  task.token, task.due, task.extra.depth = '', 0, depth_of(task)
  task.counts =
    { pending = 0, ready = 0, running = 0, paused = 0, failed = 0, completed = 0, cancelled = 0, skipped = 0 }
  if task.parent == '' and not task.extra.group then containers.name_group(task) end
  records.announce(task)
  followers.tell(task, 'split', task.state, gate.ENGINE)
  container_counts.recount(task)
end

---Turns a container with no children back into a task that someone has to do, unless it is closed.
---@param task Task
function containers.make_leaf(task)
  local extra = task.extra
  task.counts, extra.depth, extra.cancelled, extra.closed, extra.reopened, extra.expanded =
    false, nil, nil, nil, nil, nil
  extra.skipped, extra.stuck, extra.checked = nil, nil, nil
  records.announce(task)
  if not states.is_closed[task.state] then
    gate.apply(task, 'empty', gate.ENGINE)
  elseif extra.verdict and task.state ~= 'completed' then
    container_counts.drop_verdict(task)
  end
  container_counts.recount(task)
end

---Counts a task as a child. The caller then lists it, with `containers.list_children`.
---@param task Task
---@param parent Task
function containers.count_child(task, parent)
  local counts = parent.counts --[[@as Counts]]
  task.parent, task.root, counts[task.standing] = parent.id, parent.root, counts[task.standing] + 1
end

---@param parent Task
---@param ids string[]
function containers.list_children(parent, ids)
  if not continuations.run.args.restoring then
    parent.extra.closed, parent.extra.reopened = nil, nil
  end
  id_lists.extend('children', parent.id, ids, 1, #ids)
  records.touch(parent)
  container_counts.recount(parent)
end

---@param task Task
---@param parent Task
function containers.attach(task, parent)
  containers.count_child(task, parent)
  fates.count_child(parent, fates.told(task), 1)
  containers.list_children(parent, { task.id })
end

---@param task Task
function containers.detach(task)
  local parent = records.parent(task)
  if not parent then return end
  local counts = parent.counts --[[@as Counts]]
  counts[task.standing], task.parent = counts[task.standing] - 1, ''
  fates.count_child(parent, fates.told(task), -1)
  id_lists.remove('children', parent.id, task.id)
  records.announce(parent)
  -- Taking a child away never reopens a closed container.
  if parent.state == 'completed' and counts.completed + counts.skipped == 0 then parent.extra.closed = true end
  if parent.state == 'cancelled' then parent.extra.cancelled = true end
  if containers.size(parent) == 0 and not parent.extra.group then
    containers.make_leaf(parent)
    gate.offer(parent)
  else
    container_counts.recount(parent)
  end
end

return containers
