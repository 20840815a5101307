-- When tasks are deleted, those that waited for them go on waiting for whatever they waited for.
--
-- A deleted task that a surviving one depends on is a source, and that survivor is its heir. A source's upstream is
-- found as in cycles.lua, through the starts ("s7") and finishes ("f7") of the tasks that go with it.
local inheritance = {}

local visitors, actions = steps.visitors, steps.actions

local function upstream_of(source)
  return 'upstream' .. source .. '/'
end

local function is_within(task, container_id)
  while task and task.id ~= container_id do
    task = records.parent(task)
  end
  return task
end

local function spend(amount)
  local operation = steps.operation
  operation.inherited = (operation.inherited or 0) + amount
  if operation.inherited > MOST_INHERITED then
    call.refuse('invalid', 'The tasks that depend on ' .. records.label(records.find(operation.args.id))
      .. ' would inherit its dependencies, and that comes to more than the limit of ' .. MOST_INHERITED
      .. '. Change their dependencies first, or delete them too.')
  end
end

local function reach(source, node)
  if steps.mark('traced' .. source, node) then steps.push('trace_upstream', source, node) end
end

function visitors.trace_needed(task, source)
  if steps.marked('doomed', task.id) then return reach(source, 'f' .. task.id) end
  steps.collect(upstream_of(source), task.id)
end

function actions.trace_upstream(source, node)
  local id = string.sub(node, 2)
  spend(0.5)
  if string.sub(node, 1, 1) == 'f' then
    steps.each('children', id, 'trace_needed', source)
    return reach(source, 's' .. id)
  end
  steps.each('dependencies', id, 'trace_needed', source)
  local parent = records.find(id).parent
  if parent ~= '' and steps.marked('doomed', parent) then reach(source, 's' .. parent) end
end

function visitors.note_heir(dependent, source)
  if not steps.marked('doomed', dependent.id) and steps.collect('sources', source) then reach(source, 'f' .. source) end
end

function visitors.find_heirs(task)
  steps.each('dependents', task.id, 'note_heir', task.id)
end

-- The lists that an heir inherits: its source's upstream, and the dependencies of the containers that held the
-- source and don't hold the heir.
local function legacies(heir, source)
  local found, holds_heir = { { 'scratch', upstream_of(source) } }, {}
  while heir do
    holds_heir[heir.id], heir = true, records.parent(heir)
  end
  local container = records.parent(records.find(steps.operation.args.id))
  while container and not holds_heir[container.id] do
    found[#found + 1], container = { 'dependencies', container.id }, records.parent(container)
  end
  return found
end

local function count(list, id)
  local text = lists.text(list, id)
  call.spent = call.spent + #text / 500
  spend(select(2, string.gsub(text, ' ', '')))
end

function visitors.count_legacies(heir, source)
  if steps.marked('doomed', heir.id) then return end
  for _, legacy in ipairs(legacies(heir, source)) do
    count(legacy[1], legacy[2])
  end
end

-- An heir that waited `through` a container still waits for what is in that, and takes only what is unfinished outside it.
function actions.inherit(heir_id, source, list, id, number, through)
  local text, more = lists.page(list, id, number)
  if more then steps.push('inherit', heir_id, source, list, id, number + 1, through) end
  local heir, ids = records.find(heir_id), lists.split(text)
  local known, was_waiting = lists.among('dependencies', heir_id, ids), records.find(source).state ~= 'completed'
  for _, other in ipairs(ids) do
    local dependency = records.find(other)
    local is_done = dependency.state == 'completed'
    -- An heir that its source had released may have started, so nothing unfinished is put in its way.
    if not known[other] and (is_done or was_waiting) and not (through and (is_done or is_within(dependency, through))) then
      plans.link(heir, dependency)
      visitors.shift(heir, is_done and 0 or 1)
      call.spent = call.spent + 0.3
    end
  end
end

function visitors.hand_legacies(heir, source)
  if steps.marked('doomed', heir.id) then return end
  for _, legacy in ipairs(legacies(heir, source)) do
    if tables.get(legacy[1], legacy[2]) then steps.push('inherit', heir.id, source, legacy[1], legacy[2], 1) end
  end
end

function visitors.each_heir(source, visitor)
  steps.each('dependents', source.id, visitor, source.id)
end

-- Those that depend on a container also waited for each unfinished task in it. Visits them, and says if there are any.
local function each_indirect_heir(visitor)
  local task, found = records.find(steps.operation.args.id), false
  local container = task.state ~= 'completed' and task.state ~= 'cancelled' and records.parent(task)
  while container do
    found = found or tables.get('dependents', container.id)
    if visitor then steps.each('dependents', container.id, visitor, container.id) end
    container = records.parent(container)
  end
  return found
end

function visitors.count_upstream()
  count('scratch', upstream_of(steps.operation.args.id))
end

function visitors.hand_upstream(heir, through)
  local source = steps.operation.args.id
  steps.push('inherit', heir.id, source, 'scratch', upstream_of(source), 1, through)
end

-- The phases of a deletion, in this order. Only the last writes.

function inheritance.trace(args)
  steps.each('scratch', 'doomed', 'find_heirs')
  if each_indirect_heir() then reach(args.id, 'f' .. args.id) end
end

function inheritance.check_size(args)
  steps.each('scratch', 'sources', 'each_heir', 'count_legacies')
  if tables.get('scratch', upstream_of(args.id)) then each_indirect_heir('count_upstream') end
end

function inheritance.hand_over(args)
  steps.each('scratch', 'sources', 'each_heir', 'hand_legacies')
  if tables.get('scratch', upstream_of(args.id)) then each_indirect_heir('hand_upstream') end
end

return inheritance
