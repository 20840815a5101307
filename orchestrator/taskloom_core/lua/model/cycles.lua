-- Finds the cycle that an edit to the stored graph would make.
--
-- A task's start ("s7") and finish ("f7") are separate nodes, because children inherit blockers: a
-- start waits for its dependencies' finishes and its parent's start, and a finish waits for its own
-- start and its children's finishes. The search runs from the edited task to all that waits for it,
-- and refuses on reaching a node that the edit would make the task wait for.
local cycles = {}

local MOST_SHOWN = 20

function cycles.forbid(node)
  steps.mark('forbidden:', node)
end

local function refuse(node)
  local path, last = {}, nil
  while node ~= '' and #path <= MOST_SHOWN do
    local id = string.sub(node, 2)
    if id ~= last then path[#path + 1] = records.label(records.find(id)) end
    last, node = id, steps.marked('reached:', node)
  end
  if node ~= '' then path[#path + 1] = '...' end
  call.refuse('cycle', 'That would make a cycle, in which each waits for the next: ' .. steps.operation.subject .. ' -> '
    .. table.concat(path, ' -> ') .. '. A container waits for its subtasks, and they wait for its dependencies.')
end

local function reach(node, from)
  if not steps.mark('reached:', node, from) then return end
  if steps.marked('forbidden:', node) then refuse(node) end
  steps.push('search', node)
end

function steps.visitors.reach_start(task, from)
  if task.id ~= steps.operation.moved or string.sub(from, 1, 1) == 'f' then reach('s' .. task.id, from) end
end

function steps.actions.search(node)
  local id = string.sub(node, 2)
  if string.sub(node, 1, 1) == 's' then
    steps.each('children', id, 'reach_start', node)
    return reach('f' .. id, node)
  end
  steps.each('dependents', id, 'reach_start', node)
  local parent = id == steps.operation.moved and steps.operation.moved_to or records.find(id).parent
  if parent ~= '' then reach('f' .. parent, node) end
end

-- `subject` names what is being changed, for the message.
function cycles.search(node, subject)
  steps.operation.subject = subject
  reach(node, '')
end

-- Makes the search see a task under the parent that it is about to have.
function cycles.suppose_moved(task, parent_id)
  steps.operation.moved, steps.operation.moved_to = task.id, parent_id
end

return cycles
