-- What export and import need to know.

local EVENTS_A_READ = 100
local CHANGES_A_CALL = 20000

-- Calls `note` with the id and state of each task that has changed since the reply's event, and moves that on.
local function follow_events(reply, most, note)
  local key, count = call.prefix .. 'events', 0
  local oldest = redis.call('XRANGE', key, '-', reply.event, 'COUNT', 1)[1]
  -- The stream is trimmed from its start, and never to as few entries as one read takes.
  reply.missed = not oldest and (reply.event ~= '0-0' or redis.call('XLEN', key) > EVENTS_A_READ) or nil
  repeat
    local entries = redis.call('XRANGE', key, '(' .. reply.event, '+', 'COUNT', EVENTS_A_READ)
    for _, entry in ipairs(entries) do
      if count > most then
        reply.behind = true
        return
      end
      reply.event = entry[1]
      for id, state in string.gmatch(entry[2][2], '(%d+):(%a+)') do
        count = count + 1
        note(id, state)
      end
    end
  until #entries < EVENTS_A_READ
end

local function export_task(reply, task)
  local view = views.task(task, true)
  view.fingerprint = task.more.group and tables.get('fingerprints', task.id) or nil
  reply.tasks[#reply.tasks + 1] = view
  call.spent = call.spent + 5
end

local function export_below(reply, number)
  while number > 1 and (#reply.tasks == 0 or call.spent < call.budget) and call.spent < call.budget + 2000 do
    number = number - 1
    local task = records.find(call.digits(number))
    if task then export_task(reply, task) end
  end
  reply.before = number
end

-- In: after, the event up to which the caller knows of changes. Then either before, for tasks with lower ids, or
-- ids and effort (a multiple of the budget), for those tasks and all that have changed.
-- Out: whole tasks; the ids that are gone, and that are stale (changed, and not in this reply); event and before, to
-- go on from; behind, if there are more events; and missed, if some have been trimmed away.
function views.reads.export(args)
  local reply = { tasks = {}, gone = {}, stale = {}, last_id = tables.counter('last_id'), event = args.after or events.latest() }
  local before, effort, wanted, seen = args.before or reply.last_id + 1, args.effort or 1, {}, {}
  local function want(id, state)
    -- A task that has yet to be read needs no mention, unless it has gone and so never will be.
    if seen[id] or not args.ids and tonumber(id) < before and state ~= 'deleted' then return end
    seen[id], wanted[#wanted + 1] = true, id
  end
  for _, id in ipairs(args.ids or {}) do
    want(id)
  end
  if args.after then follow_events(reply, CHANGES_A_CALL * effort, want) end
  if not args.ids then
    reply.stale = wanted
    export_below(reply, before)
    return reply
  end
  for i, id in ipairs(wanted) do
    local has_room = i == 1 or call.spent < call.budget * effort
    local task = has_room and records.find(id)
    if task then
      export_task(reply, task)
      if task.parent ~= '' then want(task.parent) end -- gaining a subtask makes no event of its own
    else
      table.insert(has_room and reply.gone or reply.stale, id)
    end
  end
  return reply
end

-- In: name. Out: the id of that group's main task, if the group has no fingerprint.
function views.reads.unmarked_group(args)
  local id = tables.get('groups', args.name)
  return { id = id and not tables.get('fingerprints', id) and id or nil }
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
