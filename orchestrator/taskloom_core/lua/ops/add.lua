-- Adds tasks: a new group, subtasks of a stored task, or a single todo.
--
-- The caller has checked the plan within itself and cut it into chunks, which come with the call or
-- were staged before it. A chunk may hold:
--   outside  the stored tasks that its rows depend on; or, with `dependent`, those that the task of that index
--            does. That is for an imported task with too many for one step, whose row comes later and is `linked`.
--   rows     {index, parent, waits, priority, handler, title, params, rest}, parents first. `parent`
--            is an index, or -1. `waits` counts dependencies within the plan. `rest` may hold
--            more, texts, outside and container; and for an imported task, group and past.
--   edges    task, dependency, task, dependency, ... as indexes
local plans = {}

local STAGE_LIFE = 60000

local function chunk(number)
  return cjson.decode(tables.get('scratch', 'chunk:' .. number))
end

function steps.actions.check_outside(number)
  local ids = chunk(number).outside
  tables.preload('tasks', ids)
  for _, id in ipairs(ids) do
    records.get(id)
    cycles.forbid('f' .. id)
  end
end

function plans.link(task, dependency)
  lists.append('dependencies', task.id, dependency.id)
  lists.append('dependents', dependency.id, task.id)
  if dependency.root ~= task.root then task.more.outside = true end
end

function plans.add_row(row, args, first)
  local rest = row[8] or {}
  local task = records.create(call.digits(first + row[1]), row[4], row[5], rest.more or {})
  local parent = row[2] >= 0 and records.find(call.digits(first + row[2])) or args.parent and records.find(args.parent)
  task.waits = row[3] + (rest.linked and tonumber(steps.marked('waits:', task.id)) or 0)
  if parent then
    task.order = args.first_order + row[1]
    if parent.waits > 0 then task.waits = task.waits + 1 end
    if parent.more.not_before and not rest.past then task.more.not_before = math.max(parent.more.not_before, task.more.not_before or 0) end
    family.attach(task, parent)
  end
  if args.owner then checkouts.assign(task, args.owner) end
  tables.set('title', task.id, row[6])
  if row[7] ~= '' then tables.set('params', task.id, row[7]) end
  if rest.texts then
    texts.set(task, rest.texts)
    if rest.texts.tags then texts.index_tags(task) end
  end
  for _, id in ipairs(rest.outside or {}) do
    local dependency = records.find(id)
    plans.link(task, dependency)
    if dependency.state ~= 'completed' then task.waits = task.waits + 1 end
  end
  if rest.group then
    family.name_group(task, rest.group ~= '' and rest.group or nil)
  elseif rest.container and not parent then
    task.more.last_order = args.count - 1
    family.name_group(task, args.again and records.brief(args.name, 100) .. '-' .. task.id or args.name)
    if args.name then tables.set('fingerprints', task.id, args.fingerprint) end
  end
  if rest.container then family.make_container(task) end
  if rest.past then restores.apply(task, rest.past) else states.offer(task) end
end

local function add_edges(edges, first)
  local tasks, dependencies, ids = {}, {}, {}
  for i = 1, #edges do
    local index = edges[i]
    local id = ids[index] or call.digits(first + index)
    ids[index] = id
    if i % 2 == 1 then tasks[(i + 1) / 2] = id else dependencies[i / 2] = id end
  end
  tables.preload('dependencies', tasks)
  tables.preload('dependents', dependencies)
  for i = 1, #tasks do
    lists.append('dependencies', tasks[i], dependencies[i])
    lists.append('dependents', dependencies[i], tasks[i])
  end
  call.spent = call.spent + #tasks * 0.3
end

local function link_ahead(id, dependencies)
  local waits = tonumber(steps.marked('waits:', id) or 0)
  tables.preload('tasks', dependencies)
  for _, dependency in ipairs(dependencies) do
    lists.append('dependencies', id, dependency)
    lists.append('dependents', dependency, id)
    if records.find(dependency).state ~= 'completed' then waits = waits + 1 end
  end
  tables.set('scratch', 'waits:' .. id, call.digits(waits))
end

function steps.actions.add_chunk(number)
  local args, first, part = steps.operation.args, steps.operation.outcome.first, chunk(number)
  tables.set('scratch', 'chunk:' .. number, false)
  if number < args.chunks then steps.push('add_chunk', number + 1) end
  for _, row in ipairs(part.rows or {}) do
    plans.add_row(row, args, first)
  end
  if part.dependent then link_ahead(call.digits(first + part.dependent), part.outside) end
  if part.edges then add_edges(part.edges, first) end
end

local function take_chunks(args)
  if not args.stage then
    for number, text in ipairs(args.inline) do
      tables.set('scratch', 'chunk:' .. number, text)
    end
    args.inline = nil
    return
  end
  local stage = call.prefix .. 'stage:' .. args.stage
  if redis.call('HLEN', stage) ~= args.chunks then
    call.refuse('conflict', 'Part of the plan expired while it was being sent. Nothing was stored: submit it again.')
  end
  redis.call('RENAME', stage, call.prefix .. 'scratch')
  redis.call('PERSIST', call.prefix .. 'scratch')
  steps.operation.stored, call.scratch_stored = true, true
end

local function check(args, outcome)
  local existing = args.name and tables.get('groups', args.name)
  args.again = args.again and existing and true or nil
  if existing and not args.again then
    local owner, way_out = checkouts.of(records.find(existing)), 'Choose another groupId, or delete its main task t' .. existing
    if tables.get('fingerprints', existing) ~= args.fingerprint and args.alike ~= existing then
      call.refuse('conflict', 'Group "' .. args.name .. '" already exists with a different plan. ' .. way_out .. '.')
    elseif owner and args.checkout and checkouts.describe(owner).tree ~= cjson.decode(args.checkout.description).tree
      and args.has_handlers then
      call.refuse('conflict', 'Group "' .. args.name .. '" was submitted from ' .. checkouts.describe(owner).path
        .. ', and runs there. ' .. way_out .. ', or make a new run with --again.')
    end
    outcome.first, outcome.repeated, args.inline = tonumber(existing), true, nil
    if args.stage then call.write('UNLINK', call.prefix .. 'stage:' .. args.stage) end
    return
  end
  if args.origin and tables.get('origins', args.origin) then
    call.refuse('conflict', 'The same file is being imported by someone else. Run the import again to finish it.')
  end
  take_chunks(args)
  family.require_depth(args.levels)
  if args.group then args.parent = records.group(args.group).id end
  if args.parent then
    local parent = records.get(args.parent)
    attempts.require_token(parent, args.token)
    family.require_open(parent, args.levels, args.token)
  end
  for _, number in ipairs(args.checked) do
    steps.push('check_outside', number)
  end
end

local function search(args)
  if args.parent and #args.checked > 0 then cycles.search('f' .. args.parent, 'the new subtask') end
end

local function open_parent(parent, args)
  if not parent.more.counts then
    if args.token then attempts.adopt(parent, args.user, args.token) end
    if args.token or parent.state == 'running' then
      parent.succeeded, parent.reported = true, true
      parent.more.expanded = args.token and parent.handler ~= '' or nil
      attempts.close(parent, 'expanded')
    end
    family.make_container(parent)
  end
  local main = records.find(parent.root)
  args.first_order = (main.more.last_order or 0) + 1
  main.more.last_order = args.first_order + args.count - 1
  records.touch(main)
end

local function add(args, outcome)
  if outcome.repeated then return end
  local last = tables.counter('last_id')
  outcome.first, args.first_order = last + 1, 0
  tables.set('meta', 'last_id', call.digits(last + args.count))
  local parent = args.parent and records.find(args.parent)
  args.owner = checkouts.register(args.checkout) or parent and checkouts.of(parent)
  if parent then open_parent(parent, args) end
  steps.push('add_chunk', 1)
end

-- In: count, chunks, checked (the chunks with outside references), inline or stage, levels;
-- checkout; name, fingerprint, has_handlers and again for a named group, and alike for a main task that the caller has
-- found to be this plan's; parent or group, and token, to add to a stored task.
-- Out: the first id, the group's name, repeated if that was there already, and with `show` the first task.
steps.operations.add = {
  phases = { check, search, add },
  reply = function(outcome, args)
    local first = records.find(call.digits(outcome.first))
    return {
      first = outcome.first, repeated = outcome.repeated, group_id = first and records.find(first.root).more.group or nil,
      task = args.show and first and views.task(first) or nil,
    }
  end,
}

-- Holds chunks, unseen, until `add` takes them. They expire if it never does.
steps.operations.stage = {
  concurrent = true,
  phases = { function(args)
    local key = call.prefix .. 'stage:' .. args.stage
    for i, text in ipairs(args.inline) do
      call.batch('HSET', key, 'chunk:' .. (args.offset + i), text)
    end
    call.write('PEXPIRE', key, STAGE_LIFE)
  end },
}

return plans
