-- When tasks are deleted, those that waited for them go on waiting for whatever they waited for.
--
-- A doomed task that a survivor depends on is a source, and that survivor is its heir. A source's upstream is found as
-- in cycles.lua, through the starts ("s7") and finishes ("f7") of the doomed tasks.
local call = require('runtime.call')
local constants = require('constants')
local continuations = require('runtime.continuations')
local dependencies = require('model.holds.dependencies')
local fates = require('model.fates')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local records = require('model.records')
local scratch = require('runtime.scratch')
local states = require('model.states')
local walks = require('model.walks')

local inheritance = {}

---@param source string
---@return string # the name of its upstream's list in `scratch`
local function upstream_of(source) return 'upstream' .. source .. '/' end

---@return Task
local function deleted_task() return records.get(continuations.run.args.id) end

---@param task Task|false
---@param container_id string
---@return boolean
local function is_within(task, container_id)
  while task and task.id ~= container_id do
    task = records.parent(task)
  end
  return task ~= false
end

---@param amount number
local function count_towards_limit(amount)
  local args = continuations.run.args
  args.inherited = (args.inherited or 0) + amount
  if args.inherited > constants.MOST_INHERITED then
    call.refuse(
      'invalid',
      string.format(
        'The tasks that depend on %s would inherit its dependencies, and that comes to more than the limit of %d. Change their dependencies first, or delete them too.',
        message_names.of(deleted_task()),
        constants.MOST_INHERITED
      )
    )
  end
end

---@param source string
---@param node string
local function reach(source, node)
  if scratch.mark('traced' .. source, node) then continuations.push(inheritance.trace_from, source, node) end
end

---@param task Task one that the source waits for
---@param source string
function inheritance.trace_needed(task, source)
  if scratch.marked('doomed', task.id) then
    reach(source, 'f' .. task.id)
    return
  end
  scratch.collect(upstream_of(source), task.id)
end

---@param source string
---@param node string
function inheritance.trace_from(source, node)
  local id = string.sub(node, 2)
  count_towards_limit(0.5)
  if string.sub(node, 1, 1) == 'f' then
    walks.each('children', id, inheritance.trace_needed, source)
    reach(source, 's' .. id)
    return
  end
  walks.each('dependencies', id, inheritance.trace_needed, source)
  local parent = records.get(id).parent
  if parent ~= '' and scratch.marked('doomed', parent) then reach(source, 's' .. parent) end
end

---@param dependent Task
---@param source string
function inheritance.note_heir(dependent, source)
  if not scratch.marked('doomed', dependent.id) and scratch.collect('sources', source) then
    reach(source, 'f' .. source)
  end
end

---@param source Task
---@param visit Visitor
function inheritance.each_heir(source, visit) walks.each('dependents', source.id, visit, source.id) end

---The lists that an heir inherits, as {hash, id}: its source's upstream, and the dependencies of the containers that
---held the source and don't hold the heir.
---@param heir Task
---@param source string
---@return string[][]
local function legacies(heir, source)
  if scratch.marked('doomed', heir.id) then return {} end
  local found, container = { { 'scratch', upstream_of(source) } }, records.parent(deleted_task())
  while container and not is_within(heir, container.id) do
    found[#found + 1], container = { 'dependencies', container.id }, records.parent(container)
  end
  return found
end

---@param heir Task
---@param source string
function inheritance.count_legacies(heir, source)
  for _, legacy in ipairs(legacies(heir, source)) do
    count_towards_limit(id_lists.count(id_lists.text(legacy[1], legacy[2])))
  end
end

function inheritance.count_upstream()
  count_towards_limit(id_lists.count(id_lists.text('scratch', upstream_of(deleted_task().id))))
end

---@param heir_id string
---@param source string
---@param legacy string[]
---@param number integer
---@param through? string a container that the heir depends on. It still waits for what is in that.
function inheritance.inherit_page(heir_id, source, legacy, number, through)
  local text, has_more = id_lists.page(legacy[1], legacy[2], number)
  if has_more then continuations.push(inheritance.inherit_page, heir_id, source, legacy, number + 1, through) end
  local heir, ids = records.get(heir_id), id_lists.split(text)
  local known = id_lists.among('dependencies', heir_id, ids)
  local was_waiting = fates.holds_back(records.get(source), heir)
    and (not through or fates.holds_back(records.get(through), heir))
  for _, other in ipairs(ids) do
    local dependency = records.get(other)
    local is_done = not fates.holds_back(dependency, heir)
    -- An heir that its source had released may have started, so nothing unfinished is put in its way.
    if
      not known[other]
      and (is_done or was_waiting)
      and not (through and (is_done or is_within(dependency, through)))
    then
      dependencies.link(heir, dependency)
      dependencies.count(heir, fates.told(dependency), 1)
    end
  end
end

---@param heir Task
---@param source string
function inheritance.hand_legacies(heir, source)
  for _, legacy in ipairs(legacies(heir, source)) do
    if hashes.get(legacy[1], legacy[2]) then
      continuations.push(inheritance.inherit_page, heir.id, source, legacy, 1)
    end
  end
end

---@param heir Task
---@param through string
function inheritance.hand_upstream(heir, through)
  local source = deleted_task().id
  continuations.push(inheritance.inherit_page, heir.id, source, { 'scratch', upstream_of(source) }, 1, through)
end

---The containers of the deleted task that have dependents. Those waited for it too, unless it was closed.
---@return string[] ids
local function awaited_containers()
  local ids, task = {}, deleted_task()
  ---@type Task|false
  local container = not states.is_closed[task.state] and records.parent(task)
  while container do
    ids[#ids + 1], container = hashes.get('dependents', container.id) and container.id or nil, records.parent(container)
  end
  return ids
end

---@param direct Visitor for each heir, with its source
---@param indirect Visitor for each dependent of an awaited container, with that container
local function each_heir(direct, indirect)
  walks.each('scratch', 'sources', inheritance.each_heir, direct)
  for _, id in ipairs(hashes.get('scratch', upstream_of(deleted_task().id)) and awaited_containers() or {}) do
    walks.each('dependents', id, indirect, id)
  end
end

-- The phases, in this order. Only the last writes.

---@type Phase
function inheritance.trace(args)
  walks.each('scratch', 'doomed', inheritance.each_heir, inheritance.note_heir)
  if awaited_containers()[1] then reach(args.id, 'f' .. args.id) end
end

function inheritance.check_size() each_heir(inheritance.count_legacies, inheritance.count_upstream) end

function inheritance.hand_over() each_heir(inheritance.hand_legacies, inheritance.hand_upstream) end

return inheritance
