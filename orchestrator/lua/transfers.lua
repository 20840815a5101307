-- What export and import need to know.

-- In: before, limit. Out: whole tasks with lower ids, highest first, and where to go on from.
-- Dependents mostly come before their dependencies, so a graph that is running reads as consistent.
function views.reads.export(args)
  local last, tasks = tables.counter('last_id'), {}
  local number = args.before or last + 1
  while number > 1 and (#tasks == 0 or call.spent < call.budget) and call.spent < call.budget + 2000 do
    number = number - 1
    local task = records.find(call.digits(number))
    if task then
      tasks[#tasks + 1] = views.task(task, true)
      call.spent = call.spent + 5
    end
  end
  return { tasks = tasks, before = number, last_id = last, event = events.latest() }
end

-- In: sought, as {origin, id, created}. Out: for each, the {id, state} of the task that was imported from that
-- origin, or that is itself the one exported; else false.
function views.reads.origins(args)
  return views.map(args.sought, function(sought)
    local id = tables.get('origins', sought[1])
    local task = id and records.find(id)
    if not task and sought[2] then
      task = records.find(sought[2])
      task = task and task.created == sought[3] and task
    end
    return task and { task.id, task.state }
  end)
end

-- In: sought, as origins. Out: the id of the memory that was imported from each, or false.
function views.reads.memory_origins(args)
  return views.map(args.sought, function(origin) return tables.get('origins', origin) end)
end

-- Describes the task that each of `sought` leads to, or gives false, for as many as the budget allows.
local function describe_each(sought, find, describe)
  local answers = {}
  for i, key in ipairs(sought) do
    if i > 1 and call.spent > call.budget + 1000 then break end
    local task = find(key)
    answers[i] = task and describe(task)
  end
  return answers
end

local function find_by_origin(origin)
  local id = tables.get('origins', origin)
  return id and records.find(id)
end

-- In: sought, as origins. Out: the id, root and description of the task that was imported from each.
function views.reads.imported(args)
  return describe_each(args.sought, find_by_origin, function(task)
    return { id = task.id, root = task.root, description = tables.get('description', task.id) or nil }
  end)
end

local MOST_COUNTED = 1000

-- In: sought, as main tasks' ids. Out: each one's origin, creation time, description and number of imported children.
function views.reads.imported_groups(args)
  return describe_each(args.sought, records.find, function(main)
    local size, seen = 0, 0
    for id in string.gmatch(lists.text('children', main.id), '%d+') do
      if seen == MOST_COUNTED then
        size = family.size(main)
        break
      end
      size, seen = size + (tables.get('origin', id) and 1 or 0), seen + 1
    end
    return {
      id = main.id, origin = tables.get('origin', main.id), created = main.created, size = size,
      description = tables.get('description', main.id) or nil,
    }
  end)
end

-- In: sought, as ids. Out: each task's edges, and what decides whether it can take a new subtask.
function views.reads.connections(args)
  return describe_each(args.sought, records.find, function(task)
    return {
      id = task.id, label = records.label(task), state = task.state, parent = task.parent,
      dependencies = lists.text('dependencies', task.id), dependents = lists.text('dependents', task.id),
      children = lists.text('children', task.id),
      facts = {
        is_container = task.more.counts ~= nil, is_blocked = task.waits > 0,
        is_claimed = task.state == 'running' and task.token ~= '',
        has_result = tables.get('result', task.id) ~= false, has_handler = task.handler ~= '',
        has_started = states.has_started(task) or task.more.expanded == true,
      },
    }
  end)
end
