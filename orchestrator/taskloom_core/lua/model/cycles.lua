-- Finds the cycle that an edit to the stored graph would make.
--
-- A task's start ("s7") and finish ("f7") are separate nodes, because children inherit blockers: a start waits for its
-- dependencies' finishes and its parent's start, and a finish waits for its own start and its children's finishes. The
-- search runs from the edited task to all that waits for it, and refuses on reaching a node that the edit would make
-- the task wait for.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local records = require('model.records')
local scratch = require('runtime.scratch')
local walks = require('model.walks')

local cycles = {}

local MOST_SHOWN = 20

---@param node string one that the edited task is about to wait for
function cycles.forbid(node) scratch.mark('forbidden:', node) end

---@param task Task
function cycles.forbid_finish(task) cycles.forbid('f' .. task.id) end

---@param node string
local function refuse(node)
  local path, last = {}, nil
  while node ~= '' and #path <= MOST_SHOWN do
    local id = string.sub(node, 2)
    if id ~= last then path[#path + 1] = message_names.of(records.get(id)) end
    last, node = id, scratch.marked('reached:', node) or ''
  end
  if node ~= '' then path[#path + 1] = '...' end
  call.refuse(
    'cycle',
    string.format(
      'That would make a cycle, in which each waits for the next: %s -> %s. A container waits for its subtasks, and they wait for its dependencies.',
      scratch.marked('subject', ''),
      table.concat(path, ' -> ')
    )
  )
end

---@param node string
---@param from string
local function reach(node, from)
  if not scratch.mark('reached:', node, from) then return end
  if scratch.marked('forbidden:', node) then refuse(node) end
  continuations.push(cycles.search_from, node)
end

---@param task Task
---@param from string
function cycles.reach_start(task, from)
  local is_leaving_parent = string.sub(from, 1, 1) == 's' and hashes.get('scratch', 'moved') == task.id
  if not is_leaving_parent then reach('s' .. task.id, from) end
end

---@param node string
function cycles.search_from(node)
  local id = string.sub(node, 2)
  if string.sub(node, 1, 1) == 's' then
    walks.each('children', id, cycles.reach_start, node)
    reach('f' .. id, node)
    return
  end
  walks.each('dependents', id, cycles.reach_start, node)
  local parent = hashes.get('scratch', 'moved') == id and hashes.get('scratch', 'moved_to') or records.get(id).parent
  if parent ~= '' then reach('f' .. parent, node) end
end

---@param node string
---@param subject string what is being changed, for the message
function cycles.search(node, subject)
  scratch.mark('subject', '', subject)
  reach(node, '')
end

---Makes the search see a task under the parent that it is about to have.
---@param task Task
---@param parent_id string or ''
function cycles.suppose_moved(task, parent_id)
  hashes.set('scratch', 'moved', task.id)
  hashes.set('scratch', 'moved_to', parent_id)
end

return cycles
