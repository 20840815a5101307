-- A container's result is the list of its children's, so when one leaves, those after it move up. A reference to one
-- of those positions would then be given another task's result.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local records = require('model.records')
local scratch = require('runtime.scratch')
local texts = require('model.texts')
local walks = require('model.walks')

local result_positions = {}

---@param task Task
---@return integer # counted from 0, as in a path
local function position_of(task)
  local text = id_lists.text('children', task.parent) .. ' '
  return id_lists.count(string.sub(text, 1, string.find(text, ' ' .. task.id .. ' ', 1, true) - 1))
end

---Whether a path into a container's result leads to the leaving task, or to one after it.
---@param path string|number
---@param container_id string
---@param leaving Task
---@return boolean
local function would_shift(path, container_id, leaving)
  local chain = { leaving }
  while chain[#chain].parent ~= container_id do
    chain[#chain + 1] = records.get(chain[#chain].parent)
  end
  for part in string.gmatch(tostring(path), '[^.]+') do
    local task, index = table.remove(chain), tonumber(part) or -1
    task.position = task.position or position_of(task)
    if task == leaving then return index >= task.position end
    if index ~= task.position then return false end
  end
  return false
end

---Refuses, or for a forced deletion makes each such reference name the deleted task, so that it fails.
---@param dependent Task
---@param container_id string
function result_positions.check_dependent(dependent, container_id)
  if not dependent.extra.sources or scratch.marked('doomed', dependent.id) then return end
  local args = continuations.run.args
  local leaving, sources, is_changed = records.get(args.id), hashes.decode('sources', dependent.id), false
  for i, id in ipairs(sources[1] and texts.sources(dependent) or {}) do
    if id == container_id and sources[i][2] ~= cjson.null and would_shift(sources[i][2], container_id, leaving) then
      if not args.force then
        call.refuse(
          'conflict',
          string.format(
            '%s refers to a position in the result of %s, which would shift without %s. Skip it instead, which keeps its place, or change that reference.',
            message_names.of(dependent),
            message_names.of(records.get(container_id)),
            message_names.of(leaving)
          )
        )
      end
      sources[i][1], is_changed = leaving.id, true
    end
  end
  if is_changed then
    hashes.set('sources', dependent.id, cjson.encode(sources))
    records.announce(dependent)
  end
end

---@param leaving Task the one that the operation's `id` names
function result_positions.check(leaving)
  local container = records.parent(leaving)
  while container do
    walks.each('dependents', container.id, result_positions.check_dependent, container.id)
    container = records.parent(container)
  end
end

return result_positions
