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

-- In: origins. Out: the id of the memory that was imported from each, or false.
function views.reads.memory_origins(args)
  return views.map(args.origins, function(origin) return tables.get('origins', origin) end)
end
