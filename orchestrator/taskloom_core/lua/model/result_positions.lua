-- A container's result is the list of its children's, so when one leaves, those after it move up. A reference to one
-- of those positions would then be given another task's result.
local positions = {}

-- Counted from 0, as paths do.
local function position_of(task)
  local text = lists.text('children', task.parent) .. ' '
  local before = string.sub(text, 1, string.find(text, ' ' .. task.id .. ' ', 1, true) - 1)
  return (select(2, string.gsub(before, ' ', '')))
end

-- Whether a path into the result of the container `top` leads to the leaving task or to one after it.
local function is_moved(path, top, leaving)
  local chain = { leaving }
  while chain[#chain].parent ~= top do
    chain[#chain + 1] = records.parent(chain[#chain])
  end
  for part in string.gmatch(tostring(path), '[^.]+') do
    local task, index = table.remove(chain), tonumber(part)
    task.position = task.position or position_of(task)
    if task == leaving then return index and index >= task.position end
    if index ~= task.position then return false end
  end
  return false
end

-- Refuses, or for a forced deletion makes each such reference name the deleted task, so that it fails.
function steps.visitors.check_positions(dependent, top)
  local args = steps.operation.args
  if not dependent.more.sources or steps.marked('doomed', dependent.id) then return end
  local leaving, sources, changed = records.find(args.id), cjson.decode(tables.get('sources', dependent.id)), false
  for i, id in ipairs(sources[1] and texts.sources(dependent) or {}) do
    if id == top and sources[i][2] ~= cjson.null and is_moved(sources[i][2], top, leaving) then
      if not args.force then
        call.refuse('conflict', records.label(dependent) .. ' refers to a position in the result of '
          .. records.label(records.find(top)) .. ', which would shift without ' .. records.label(leaving)
          .. '. Cancel it instead, which keeps its place, or change that reference.')
      end
      sources[i][1], changed = leaving.id, true
    end
  end
  if changed then
    tables.set('sources', dependent.id, cjson.encode(sources))
    records.announce(dependent)
  end
end

function positions.check(leaving)
  local container = records.parent(leaving)
  while container do
    steps.each('dependents', container.id, 'check_positions', container.id)
    container = records.parent(container)
  end
end

return positions
