-- Visits the tasks of a list, a page in each step.
local continuations = require('runtime.continuations')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local records = require('model.records')

---@alias Visitor fun(task: Task, argument: any) a field of its module, like any step

local walks = {}

---@param list string
---@param id string
---@param number integer
---@param visit Visitor
---@param argument? any
function walks.visit_page(list, id, number, visit, argument)
  local text, has_more = id_lists.page(list, id, number)
  if has_more then continuations.push(walks.visit_page, list, id, number + 1, visit, argument) end
  local ids = id_lists.split(text)
  hashes.preload('tasks', ids)
  for i = 1, #ids do
    local task = records.find(ids[i])
    if task then visit(task, argument) end
  end
end

---The visits come after the present step or phase has returned.
---@param list 'dependencies'|'dependents'|'children'|'scratch'
---@param id string the task whose list it is, or the kind that `scratch.collect` was given
---@param visit Visitor
---@param argument? any
function walks.each(list, id, visit, argument)
  if hashes.get(list, id) then continuations.push(walks.visit_page, list, id, 1, visit, argument) end
end

---As `each`, but a list of one task is visited at once, which spares the plain path a step.
---@param list 'dependencies'|'dependents'|'children'
---@param id string
---@param visit Visitor
---@param argument? any
function walks.each_promptly(list, id, visit, argument)
  local value = hashes.peek(list, id)
  if not value then return end
  local only = string.match(value, '^0 (%d+)$')
  if not only then
    continuations.push(walks.visit_page, list, id, 1, visit, argument)
    return
  end
  local task = records.find(only)
  if task then visit(task, argument) end
end

return walks
