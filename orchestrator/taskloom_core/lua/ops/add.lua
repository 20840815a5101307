-- Adds tasks: a new group, subtasks of a stored task, or a single todo.
--
-- The caller has checked the plan within itself and cut it into chunks, which come with the call or were staged before
-- it. A chunk may hold:
--   outside  the stored tasks that its rows depend on; or, with `dependent`, those that the task of that index does.
--            That is for an imported task with too many for one step, whose row comes later and is `linked`.
--   rows     {index, parent, waits, priority, handler, title, params, rest}, parents first. `parent` is an index, or
--            -1. `waits` counts dependencies within the plan. `rest` may hold more (its options), texts, outside and
--            container; and for an imported task, group, past and fates (how many of its dependencies within the
--            file have each, in place of `waits`).
--   edges    task, dependency, task, dependency, ... as indexes
local add_before = require('ops.add_before')
local add_imported = require('ops.add_imported')
local attempts = require('model.attempts')
local automation = require('model.automation')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local containers = require('model.containers')
local continuations = require('runtime.continuations')
local cycles = require('model.cycles')
local dependencies = require('model.holds.dependencies')
local direct = require('runtime.direct')
local fates = require('model.fates')
local gate = require('model.gate')
local guards = require('model.guards')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local keys = require('runtime.keys')
local message_names = require('model.message_names')
local numbers = require('runtime.numbers')
local records = require('model.records')
local reopening = require('model.reopening')
local schedules = require('model.schedules')
local scratch = require('runtime.scratch')
local task_keys = require('model.task_keys')
local task_options = require('model.task_options')
local task_views = require('reads.task_views')
local texts = require('model.texts')
local writes = require('runtime.writes')

local add = { operations = {} }

local STAGE_LIFE = 60000
local NONE, format, set = {}, string.format, hashes.set

---@param number integer
function add.check_outside(number)
  local ids = hashes.decode('scratch', 'chunk:' .. number).outside
  hashes.preload('tasks', ids)
  for _, id in ipairs(ids) do
    cycles.forbid_finish(records.get_ordinary(id))
  end
end

---@param task Task a new one
---@param fate Fate
---@param count integer how many of its dependencies have that
local function count_dependency(task, fate, count)
  local waits, dead = fates.count_dependency(task, fate, count)
  task.waits = task.waits + waits
  if dead > 0 then fates.add(task, 'dead', dead) end
end

---Whatever only some rows have.
---@param task Task
---@param rest table
---@param args table
local function add_rest(task, rest, args)
  for fate, count in pairs(rest.linked and cjson.decode(scratch.marked('fates:', task.id) or '{}') or NONE) do
    count_dependency(task, fate, count)
  end
  if rest.texts then
    texts.set(task, rest.texts)
    if rest.texts.tags then texts.index_tags(task) end
    if rest.texts.key then task_keys.add(task, rest.texts.key) end
  end
  task_options.complete(task)
  for _, id in ipairs(rest.outside or NONE) do
    local dependency = records.get(id)
    dependencies.link(task, dependency)
    count_dependency(task, fates.told(dependency), 1)
  end
  for fate, count in pairs(rest.fates or NONE) do
    count_dependency(task, fate, count)
  end
  if rest.group then
    containers.name_group(task, rest.group ~= '' and rest.group or nil)
  elseif rest.container and task.parent == '' then
    task.extra.last_order = args.count - 1
    containers.name_group(task, args.again and message_names.brief(args.name, 100) .. '-' .. task.id or args.name)
    if args.fingerprint then set('fingerprints', task.id, args.fingerprint) end
  end
  if rest.container then containers.make_container(task) end
end

---@param parent Task
---@param ids string[]
---@param args table
local function list_children(parent, ids, args)
  containers.list_children(parent, ids)
  if args.before and parent.id == args.parent then add_before.note_new(ids) end
end

---@param rows any[][]
---@param args table
---@param first integer the id of index 0
local function add_rows(rows, args, first)
  ---@type integer?, Task|false, string[]
  local parent_index, parent, siblings = nil, false, {}
  for i = 1, #rows do
    local row = rows[i]
    local rest = row[8]
    if row[2] ~= parent_index then
      if parent then list_children(parent, siblings, args) end
      parent_index, siblings = row[2], {}
      parent = records.find(row[2] >= 0 and format('%d', first + row[2]) or args.parent or '')
    end
    local id = format('%d', first + row[1])
    local task = records.create(id, row[4], row[5], rest and rest.more or {})
    task.waits = row[3]
    if parent then
      local not_before = parent.extra.not_before
      task.order, siblings[#siblings + 1] = args.first_order + row[1], id
      if parent.waits > 0 then task.waits = task.waits + 1 end
      if parent.extra.dead == parent.waits then fates.add(task, 'dead', 1) end
      if not_before and not (rest and rest.past) then
        task.extra.not_before = math.max(not_before, task.extra.not_before or 0)
      end
      containers.count_child(task, parent)
    end
    if args.owner then checkouts.assign(task, args.owner) end
    set('title', id, row[6])
    if row[7] ~= '' then set('params', id, row[7]) end
    if rest then add_rest(task, rest, args) end
    if rest and rest.past then
      add_imported.restore(task, rest.past)
    elseif task.waits == 0 then
      gate.offer(task)
    elseif task.extra.dead then
      gate.follow_fate(task)
    end
  end
  if parent then list_children(parent, siblings, args) end
end

---@param edges integer[]
---@param first integer
local function add_edges(edges, first)
  local tasks, needs, ids = {}, {}, {}
  for i = 1, #edges do
    local index = edges[i]
    local id = ids[index] or format('%d', first + index)
    ids[index] = id
    if i % 2 == 1 then
      tasks[(i + 1) / 2] = id
    else
      needs[i / 2] = id
    end
  end
  hashes.preload('dependencies', tasks)
  hashes.preload('dependents', needs)
  local run_start = 1
  for i = 1, #tasks do
    id_lists.append('dependents', needs[i], tasks[i])
    if tasks[i + 1] ~= tasks[i] then
      if run_start == i then
        id_lists.append('dependencies', tasks[i], needs[i])
      else
        id_lists.extend('dependencies', tasks[i], needs, run_start, i)
      end
      run_start = i + 1
    end
  end
end

---Links a task whose row has yet to come to some stored ones.
---@param id string
---@param needs string[]
local function link_ahead(id, needs)
  local counted = cjson.decode(scratch.marked('fates:', id) or '{}')
  hashes.preload('tasks', needs)
  id_lists.extend('dependencies', id, needs, 1, #needs)
  for _, need in ipairs(needs) do
    id_lists.append('dependents', need, id)
    local fate = fates.told(records.get(need))
    counted[fate] = (counted[fate] or 0) + 1
  end
  set('scratch', 'fates:' .. id, cjson.encode(counted))
end

---@param number integer
function add.add_chunk(number)
  local args, first = continuations.run.args, continuations.run.outcome.first
  local chunk = hashes.decode('scratch', 'chunk:' .. number)
  set('scratch', 'chunk:' .. number, false)
  if number < args.chunks then continuations.push(add.add_chunk, number + 1) end
  if chunk.rows then add_rows(chunk.rows, args, first) end
  if chunk.dependent then link_ahead(numbers.text(first + chunk.dependent), chunk.outside) end
  if chunk.edges then add_edges(chunk.edges, first) end
end

---@param args table
local function take_chunks(args)
  if not args.stage then
    for number, text in ipairs(args.inline) do
      set('scratch', 'chunk:' .. number, text)
    end
    args.inline = nil
    return
  end
  local stage = keys.of('stage', args.stage)
  if direct.call('HLEN', stage) ~= args.chunks then
    call.refuse('conflict', 'Part of the plan expired while it was being sent. Nothing was stored: submit it again.')
  end
  continuations.run.stored, hashes.scratch_source = true, stage
  writes.queue('RENAME', stage, keys.named.scratch)
  writes.queue('PERSIST', keys.named.scratch)
end

---Refuses unless a stored group is this very plan.
---@param main Task
---@param args table
local function require_same_plan(main, args)
  local owner, way_out = checkouts.of(main), 'Choose another groupId, or delete its main task t' .. main.id
  if hashes.get('fingerprints', main.id) ~= args.fingerprint and args.alike ~= main.id then
    call.refuse('conflict', format('Group "%s" already exists with a different plan. %s.', args.name, way_out))
  elseif
    owner
    and args.checkout
    and args.has_handlers
    and checkouts.describe(owner).tree ~= cjson.decode(args.checkout.description).tree
  then
    call.refuse(
      'conflict',
      format(
        'Group "%s" was submitted from %s, and runs there. %s. On the command line, --again makes a new run.',
        args.name,
        checkouts.describe(owner).path,
        way_out
      )
    )
  end
end

---@type Phase
local function check(args, outcome)
  local existing = args.name and hashes.get('groups', args.name)
  args.again, outcome.no_run =
    (args.again and existing or args.tick) and true or nil, args.tick and schedules.check_tick(args.tick)
  if outcome.no_run or existing and not args.again then
    if not outcome.no_run then require_same_plan(records.get(existing or ''), args) end
    outcome.first, outcome.repeated, args.inline = outcome.no_run and 0 or tonumber(existing), true, nil
    if args.stage then writes.queue('UNLINK', keys.of('stage', args.stage)) end
    return
  end
  if args.origin and hashes.get('origins', args.origin) then
    call.refuse('conflict', 'The same file is being imported by someone else. Run the import again to finish it.')
  end
  take_chunks(args)
  containers.require_depth(args.levels)
  if args.group then args.parent = records.group(args.group).id end
  if args.parent then
    local parent = records.get_ordinary(args.parent)
    gate.require_claim(parent, args.token)
    if guards.is_agent(args) then guards.check_work(parent, 'split it') end
    if parent.extra.held_by == 'check' and not parent.counts then gate.require_unheld(parent, 'take subtasks') end
    containers.require_open(parent, args.levels, args.token)
    if call.tracks_fates then reopening.check(parent) end
  end
  if args.before then add_before.check(args) end
  for _, number in ipairs(args.checked) do
    continuations.push(add.check_outside, number)
  end
end

---@type Phase
local function search_for_cycle(args, outcome)
  if args.parent and args.checked[1] and not outcome.repeated then
    cycles.search('f' .. args.parent, 'the new subtask')
  end
  if args.before then add_before.search_for_cycle(args) end
end

---Makes a task a container, which ends its attempt if it has one.
---@param parent Task
---@param args table
local function split(parent, args)
  if args.token and parent.state ~= 'running' then
    attempts.adopt(parent, { role = 'caller', name = args.user, token = args.token })
  end
  if args.token or parent.state == 'running' then
    parent.succeeded, parent.reported, parent.is_sampled = true, true, true
    parent.extra.expanded = args.token and parent.handler ~= '' or nil
    attempts.close(parent, 'expanded')
  end
  containers.make_container(parent)
end

---@type Phase
local function store(args, outcome)
  if outcome.repeated then return end
  local last, parent = hashes.counter('last_id'), args.parent and records.get(args.parent)
  set('meta', 'last_id', numbers.text(last + args.count))
  if parent and not parent.counts then split(parent, args) end
  outcome.first, args.first_order = last + 1, parent and containers.take_orders(parent, args.count) or 0
  args.owner = checkouts.register(args.checkout) or parent and checkouts.of(parent)
  if args.tick then args.owner = schedules.take_tick(args.tick, numbers.text(last + 1)) end
  continuations.push(add.add_chunk, 1)
end

---In: count, chunks, checked (the chunks with outside references), inline or stage, levels, checkout. For a named group:
---name, fingerprint, has_handlers, again, and alike for a main task that the caller has found to be this plan's. To add
---to a stored task: parent or group, and any of token, via and before. For a schedule's run: tick. With needs_fates if
---any task has runWhen or allowFailure.
---Out: the first id, the group's name, repeated if that was there already, and with `show` the first task.
---@type Operation
add.operations.add = {
  phases = {
    check,
    search_for_cycle,
    function(args, outcome)
      if args.needs_fates and not outcome.repeated then automation.track_fates() end
    end,
    store,
    function(args)
      if args.before then add_before.apply(args) end
    end,
  },
  reply = function(outcome, args)
    local first = records.find(numbers.text(outcome.first))
    return {
      first = outcome.first,
      repeated = outcome.repeated,
      no_run = outcome.no_run,
      group_id = first and records.get(first.root).extra.group or nil,
      task = args.show and first and task_views.whole(first) or nil,
    }
  end,
}

---In: stage, offset, inline. Holds chunks, unseen, until `add` takes them. They expire if it never does.
---@type Operation
add.operations.stage = {
  is_concurrent = true,
  phases = {
    function(args)
      local key = keys.of('stage', args.stage)
      for i, text in ipairs(args.inline) do
        writes.batch('HSET', key, 'chunk:' .. (args.offset + i), text)
      end
      writes.queue('PEXPIRE', key, STAGE_LIFE)
    end,
  },
}

return add
