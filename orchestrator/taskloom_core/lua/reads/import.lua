-- What an import needs to know of the tasks that are already stored.
local budget = require('runtime.budget')
local containers = require('model.containers')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local records = require('model.records')
local states = require('model.states')
local task_views = require('reads.task_views')

local import = { reads = {} }

local MOST_COUNTED = 1000

---@param origin string
---@return Task|false
local function find_by_origin(origin)
  local id = hashes.get('origins', origin)
  return id and records.find(id)
end

---In: name. Out: the id of that group's main task, if the group has no fingerprint.
function import.reads.unmarked_group(args)
  local id = hashes.get('groups', args.name)
  return { id = id and not hashes.get('fingerprints', id) and id or nil }
end

---In: sought, as {origin, id, created}. Out: for each, the {id, state} of the task that was imported from that origin,
---or that is itself the one exported; else false.
function import.reads.origins(args)
  return task_views.map(args.sought, function(sought)
    local task = find_by_origin(sought[1])
    if not task and sought[2] then
      task = records.find(sought[2])
      task = task and task.created == sought[3] and task
    end
    return task and { task.id, task.state }
  end)
end

---In: sought, as origins. Out: the id of the memory that was imported from each, or false.
function import.reads.memory_origins(args)
  return task_views.map(args.sought, function(origin) return hashes.get('origins', origin) end)
end

---Describes the task that each of `sought` leads to, or gives false, for as many as the budget allows.
---@param sought string[]
---@param find fun(key: string): Task|false
---@param describe fun(task: Task): table
---@return (table|false)[]
local function describe_each(sought, find, describe)
  local answers = {}
  for i, key in ipairs(sought) do
    if i > 1 and budget.is_spent(1000) then break end
    local task = find(key)
    answers[i] = task and describe(task)
  end
  return answers
end

---In: sought, as origins. Out: the id, root and description of the task that was imported from each.
function import.reads.imported(args)
  return describe_each(
    args.sought,
    find_by_origin,
    function(task) return { id = task.id, root = task.root, description = hashes.get('description', task.id) or nil } end
  )
end

---In: sought, as main tasks' ids. Out: each one's origin, creation time, description and number of imported children.
function import.reads.imported_groups(args)
  return describe_each(args.sought, records.find, function(main)
    local size = containers.size(main)
    if size <= MOST_COUNTED then
      for _, id in ipairs(id_lists.split(id_lists.text('children', main.id))) do
        if not hashes.get('origin', id) then size = size - 1 end
      end
    end
    local origin, description = hashes.get('origin', main.id), hashes.get('description', main.id) or nil
    return { id = main.id, origin = origin, created = main.created, size = size, description = description }
  end)
end

---In: sought, as ids. Out: each task's edges, and what decides whether it can take a new subtask.
function import.reads.connections(args)
  return describe_each(
    args.sought,
    records.find,
    function(task)
      return {
        id = task.id,
        label = message_names.of(task),
        state = task.state,
        parent = task.parent,
        dependencies = id_lists.text('dependencies', task.id),
        dependents = id_lists.text('dependents', task.id),
        children = id_lists.text('children', task.id),
        facts = {
          is_container = task.counts ~= false,
          is_blocked = task.waits > 0,
          has_handler = task.handler ~= '',
          is_claimed = task.state == 'running' and task.token ~= '',
          has_result = hashes.get('result', task.id) ~= false,
          has_started = states.has_started[task.state] or task.extra.expanded == true,
        },
      }
    end
  )
end

return import
