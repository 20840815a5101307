-- Changes one stored task: its text, settings, dependencies, group, state and verdict, all or nothing.
--
-- In: id, user, and any of token, texts, more, priority, handler, dependencies (with `keep`, added to
-- those that it has), group ('' leaves its group), note, state, result, error, verdict, client, checkout,
-- and unlisted: {id, refusal} for each task that must already be a dependency.
-- Out: the task, what it unblocked, and the containers that it completed.

local function new_parent(task, args)
  if not args.group then return nil end
  local main = args.group ~= '' and records.group(args.group)
  if main and main.id == task.root or not main and task.parent == '' then return nil end
  return main
end

-- A reference always keeps its dependency, and one from a document makes none by itself.
local function honour_references(task, args)
  local listed = args.unlisted and lists.among('dependencies', task.id, views.map(args.unlisted, function(pair) return pair[1] end))
  for _, pair in ipairs(args.unlisted or {}) do
    if not listed[pair[1]] then call.refuse('invalid', pair[2]) end
  end
  if not args.dependencies or args.keep or args.texts.sources ~= nil then return end
  local sources, given = texts.sources(task), {}
  local current = lists.among('dependencies', task.id, sources)
  for _, id in ipairs(args.dependencies) do
    given[id] = true
  end
  for _, id in ipairs(sources) do
    if current[id] and not given[id] then args.dependencies[#args.dependencies + 1], given[id] = id, true end
  end
end

-- A container's own state does not tell, since a cancelled one may hold finished work.
function steps.visitors.require_unstarted(task, change)
  if not states.has_started(task) then return steps.each('children', task.id, 'require_unstarted', change) end
  local subject = records.find(steps.operation.args.id)
  call.refuse('conflict', records.label(subject) .. ' has started (' .. (task == subject and 'it' or records.label(task))
    .. ' is ' .. task.state .. "), so it can't " .. change .. '. Reset it first.')
end

local require_unstarted = steps.visitors.require_unstarted

local function check_graph(task, args)
  local parent, added = new_parent(task, args), false
  if args.dependencies then
    local current = lists.among('dependencies', task.id, args.dependencies)
    for _, id in ipairs(args.dependencies) do
      records.get(id)
      added = added or not current[id]
      cycles.forbid('f' .. id)
    end
    if added then require_unstarted(task, 'take a new dependency') end
  end
  if parent ~= nil then
    if task.more.counts or task.more.group then
      call.refuse('conflict', records.label(task) .. " has subtasks, so it can't move to another group.")
    end
    positions.check(task)
    cycles.suppose_moved(task, parent and parent.id or '')
  end
  if parent then
    family.require_open(parent, 1)
    if not parent.more.counts then attempts.require_token(parent, nil) end
    if parent.waits > 0 then require_unstarted(task, 'join a group that is blocked') end
    cycles.forbid('s' .. parent.id)
    if args.keep or not args.dependencies then steps.each('dependencies', task.id, 'forbid_finish') end
  end
  args.search = added or parent and true
end

function steps.visitors.forbid_finish(task)
  cycles.forbid('f' .. task.id)
end

local function is_retry(args)
  return args.state == 'pending' or args.state == 'ready' or args.state == 'retried'
end

local function reopens(task, args)
  local state, method = task.state, args.texts and args.texts.method
  if is_retry(args) then
    return state == 'completed' or state == 'cancelled' or state == 'failed' or task.more.counts
  end
  return state == 'completed'
    and (args.state == 'reopened' or args.verdict and args.verdict ~= 'verified' or method and method ~= tables.get('method', task.id))
end

local function check(args, outcome)
  local task = records.get(args.id)
  outcome.id = args.id
  if args.token then attempts.require_token(task, args.token) end
  if args.handler and (task.state == 'running' or task.more.counts) and args.handler ~= task.handler then
    call.refuse('conflict', records.label(task) .. " is running or has subtasks, so its handler can't change.")
  end
  if task.more.counts and args.more and args.more.not_before then
    call.refuse('conflict', records.label(task) .. ' has subtasks. Set notBefore on those.')
  end
  honour_references(task, args)
  check_graph(task, args)
  if reopens(task, args) then steps.visitors.guard(task) end
end

local function search(args)
  if args.search then cycles.search('s' .. args.id, records.label(records.find(args.id))) end
end

function steps.actions.unlink(id, page)
  local kept = {}
  for _, other in ipairs(steps.operation.args.dependencies) do
    kept[other] = true
  end
  for other in string.gmatch(page, '%d+') do
    if not kept[other] then lists.remove('dependents', other, id) end
  end
end

-- Returns the change in the number of things that the task waits for.
local function set_dependencies(task, args)
  local current, parent, change = lists.among('dependencies', task.id, args.dependencies), records.parent(task), 0
  if not args.keep then
    change = (parent and parent.waits > 0 and 1 or 0) - task.waits
    for number = 1, lists.page_count('dependencies', task.id) do
      steps.push('unlink', task.id, (lists.page('dependencies', task.id, number)))
    end
    lists.clear('dependencies', task.id)
  end
  for _, id in ipairs(args.dependencies) do
    local dependency, is_new = records.find(id), not current[id]
    if is_new then plans.link(task, dependency) elseif not args.keep then lists.append('dependencies', task.id, id) end
    if (is_new or not args.keep) and dependency.state ~= 'completed' then change = change + 1 end
  end
  return change
end

function steps.visitors.look_outside(task)
  task.more.outside = true
  records.touch(task)
end

local function move(task, parent)
  local old, checkout = records.parent(task), checkouts.of(task)
  local change = (parent and parent.waits > 0 and 1 or 0) - (old and old.waits > 0 and 1 or 0)
  family.detach(task)
  task.root, task.order, task.more.outside = task.id, 0, true
  if parent then
    if not parent.more.counts then
      attempts.revoke(parent, 'expanded')
      family.make_container(parent)
    end
    parent.more.last_order = (parent.more.last_order or 0) + 1
    task.order = parent.more.last_order
    family.attach(task, parent)
  end
  if checkout then checkouts.assign(task, checkout) end
  steps.each('dependents', task.id, 'look_outside')
  return change
end

local function configure(task, args)
  local ticket = task.ticket
  tickets.set(task, '')
  if args.handler and args.handler ~= task.handler and ticket == 'failed' then ticket = '' end
  -- Whoever names a handler submits that work.
  if args.checkout and args.handler and args.handler ~= '' and args.handler ~= task.handler then
    checkouts.assign(task, checkouts.register(args.checkout))
  end
  task.priority, task.handler = args.priority or task.priority, args.handler or task.handler
  if task.state == 'ready' then ticket = task.handler ~= '' and 'queued' or '' end
  tickets.set(task, ticket)
end

local function set_fields(task, args)
  local more, not_before = task.more, task.more.not_before
  local method = args.texts and args.texts.method
  if method ~= nil and method ~= tables.get('method', task.id) and task.state ~= 'failed' then more.verdict = nil end
  texts.set(task, args.texts or {})
  task.had_due_date = more.due_at
  for name, value in pairs(args.more or {}) do
    more[name] = value or nil
  end
  if args.priority or args.handler then configure(task, args) end
  if more.not_before ~= not_before and (task.state == 'ready' or task.state == 'scheduled') then
    states.transition(task, 'pending')
    states.offer(task)
  end
  if method ~= nil then moves.reconsider(task) end
end

local function apply(args)
  local task = records.find(args.id)
  local parent = new_parent(task, args)
  local retagged = parent ~= nil or args.texts and args.texts.tags ~= nil
  records.announce(task)
  if retagged then texts.unindex_tags(task) end
  local change = args.dependencies and set_dependencies(task, args) or 0
  if parent ~= nil then change = change + move(task, parent) end
  steps.visitors.shift(task, change)
  set_fields(task, args)
  if retagged then texts.index_tags(task) end
  if args.note then texts.note(task, args.user, args.note) end
  if args.token and task.handler == '' then claims.renew(task, args.token, args.user, args.client) end
  -- Each part of an edit sees a container as the part before left it, just as it would any other task.
  if args.texts and args.texts.method ~= nil then steps.actions.settle(task.id) end
  if args.state then moves.state(task, args) end
  if args.verdict and args.state and not is_retry(args) then steps.actions.settle(task.id) end
  if args.verdict then moves.verdict(task, args.verdict, args.texts and args.texts.verdict_notes or nil, args.user) end
  args.texts, args.result = nil, nil
end

steps.operations.update = { phases = { check, search, apply }, reply = views.change }
