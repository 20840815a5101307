-- Changes one stored task: its text, options, dependencies, group, state and verdict, all or nothing.
local attempts = require('model.attempts')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local claim = require('ops.claim')
local containers = require('model.containers')
local continuations = require('runtime.continuations')
local cycles = require('model.cycles')
local dependencies = require('model.holds.dependencies')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local numbers = require('runtime.numbers')
local records = require('model.records')
local requested_moves = require('ops.requested_moves')
local result_positions = require('model.result_positions')
local cancel_and_retry = require('model.cancel_and_retry')
local states = require('model.states')
local task_views = require('reads.task_views')
local texts = require('model.texts')
local tickets = require('rq.tickets')
local walks = require('model.walks')

local update = { operations = {} }

local IS_RETRY = { pending = true, ready = true, retried = true }

---@param task Task
---@param args table
---@return Task|false|nil # the main task that it is to move under; false to leave its group; nil to stay
local function new_parent(task, args)
  if not args.group then return nil end
  local main = args.group ~= '' and records.group(args.group)
  if main and main.id == task.root or not main and task.parent == '' then return nil end
  return main
end

---A container's own state does not tell, since a cancelled one may hold finished work.
---@param task Task
---@param change string
function update.require_unstarted(task, change)
  if not states.has_started[task.state] then
    walks.each('children', task.id, update.require_unstarted, change)
    return
  end
  local subject = records.get(continuations.run.args.id)
  local started = task == subject and 'it' or message_names.of(task)
  call.refuse(
    'conflict',
    string.format(
      "%s has started (%s is %s), so it can't %s. Reset it first.",
      message_names.of(subject),
      started,
      task.state,
      change
    )
  )
end

---A reference always keeps its dependency, and one from a document makes none by itself.
---@param task Task
---@param args table
local function honour_references(task, args)
  for _, unlisted in ipairs(args.unlisted or {}) do
    if not next(id_lists.among('dependencies', task.id, { unlisted[1] })) then call.refuse('invalid', unlisted[2]) end
  end
  if not args.dependencies or args.keep or args.texts.sources ~= nil then return end
  local sources, given = texts.sources(task), {}
  local current = id_lists.among('dependencies', task.id, sources)
  for _, id in ipairs(args.dependencies) do
    given[id] = true
  end
  for _, id in ipairs(sources) do
    if current[id] and not given[id] then
      args.dependencies[#args.dependencies + 1], given[id] = id, true
    end
  end
end

---@param task Task
---@param ids string[]
---@return boolean has_new
local function check_dependencies(task, ids)
  local current, has_new = id_lists.among('dependencies', task.id, ids), false
  for _, id in ipairs(ids) do
    cycles.forbid_finish(records.get(id))
    has_new = has_new or not current[id]
  end
  if has_new then update.require_unstarted(task, 'take a new dependency') end
  return has_new
end

---@param task Task
---@param parent Task|false
---@param args table
local function check_move(task, parent, args)
  if task.counts or task.extra.group then
    call.refuse('conflict', message_names.of(task) .. " has subtasks, so it can't move to another group.")
  end
  result_positions.check(task)
  cycles.suppose_moved(task, parent and parent.id or '')
  if not parent then return end
  containers.require_open(parent, 1)
  if not parent.counts then gate.require_claim(parent, nil) end
  if parent.waits > 0 then update.require_unstarted(task, 'join a group that is blocked') end
  cycles.forbid('s' .. parent.id)
  if args.keep or not args.dependencies then walks.each('dependencies', task.id, cycles.forbid_finish) end
end

---@param task Task
---@param args table
---@return boolean
local function would_reopen(task, args)
  if IS_RETRY[args.state] then return states.has_ended[task.state] or task.counts ~= false end
  local method = args.texts and args.texts.method
  local is_doubted = args.verdict and args.verdict ~= 'verified' or method and method ~= hashes.get('method', task.id)
  return states.releases_dependents[task.state] and (args.state == 'reopened' or is_doubted)
end

---@param task Task
---@param sources Value as they are stored
---@return string # the same, whether a target is given by id or by distance
local function spell_sources(task, sources)
  local listed = cjson.decode(sources or '[]')
  for _, source in ipairs(listed) do
    if type(source[1]) == 'number' then source[1] = numbers.text(task.id + source[1]) end
  end
  return cjson.encode(listed)
end

---The result of a running attempt would be shown beside params that it never had.
---@param task Task
---@param given table<string, Value>
local function require_same_params(task, given)
  local is_same = (given.params or '{}') == (hashes.get('params', task.id) or '{}')
    and spell_sources(task, given.sources) == spell_sources(task, hashes.get('sources', task.id))
  if is_same then return end
  call.refuse(
    'conflict',
    message_names.of(task) .. " is running, so its params can't change. Cancel it, edit it, and then retry it."
  )
end

---@type Phase
local function check(args, outcome)
  local task = records.get(args.id)
  outcome.id = args.id
  if args.token then gate.require_claim(task, args.token) end
  if args.handler and args.handler ~= task.handler and (task.state == 'running' or task.counts) then
    call.refuse('conflict', message_names.of(task) .. " is running or has subtasks, so its handler can't change.")
  end
  if tickets.IS_RUNNING[task.ticket] and args.texts and args.texts.params ~= nil then
    require_same_params(task, args.texts)
  end
  if task.counts and args.more and args.more.not_before then
    call.refuse('conflict', message_names.of(task) .. ' has subtasks. Set notBefore on those.')
  end
  honour_references(task, args)
  local parent = new_parent(task, args)
  args.may_make_cycle = args.dependencies and check_dependencies(task, args.dependencies) or parent and true
  if parent ~= nil then check_move(task, parent, args) end
  if would_reopen(task, args) then cancel_and_retry.require_nothing_built_on(task) end
end

---@type Phase
local function search_for_cycle(args)
  if args.may_make_cycle then cycles.search('s' .. args.id, message_names.of(records.get(args.id))) end
end

---Takes a task off the dependents of those among a page of its old dependencies that it no longer has.
---@param id string
---@param page string
function update.unlink(id, page)
  local kept = {}
  for _, other in ipairs(continuations.run.args.dependencies) do
    kept[other] = true
  end
  for _, other in ipairs(id_lists.split(page)) do
    if not kept[other] then id_lists.remove('dependents', other, id) end
  end
end

---@param task Task|false
---@return integer # what a child of it waits for on its account
local function inherited_waits(task) return task and task.waits > 0 and 1 or 0 end

---@param task Task
---@param args table
---@return integer change in the number of things that the task waits for
local function set_dependencies(task, args)
  local current, change = id_lists.among('dependencies', task.id, args.dependencies), 0
  if not args.keep then
    change = inherited_waits(records.parent(task)) - task.waits
    for number = 1, id_lists.page_count('dependencies', task.id) do
      continuations.push(update.unlink, task.id, (id_lists.page('dependencies', task.id, number)))
    end
    id_lists.clear('dependencies', task.id)
  end
  for _, id in ipairs(args.dependencies) do
    local dependency, is_new = records.get(id), not current[id]
    if is_new then
      dependencies.link(task, dependency)
    elseif not args.keep then
      id_lists.append('dependencies', task.id, id)
    end
    if (is_new or not args.keep) and not states.releases_dependents[dependency.state] then change = change + 1 end
  end
  return change
end

---@param task Task
function update.mark_outside(task)
  task.extra.outside = true
  records.touch(task)
end

---@param task Task
---@param parent Task|false
---@return integer change in the number of things that the task waits for
local function move(task, parent)
  local change, checkout = inherited_waits(parent) - inherited_waits(records.parent(task)), checkouts.of(task)
  containers.detach(task)
  task.root, task.order, task.extra.outside = task.id, 0, true
  if parent then
    if not parent.counts then
      attempts.revoke(parent, 'expanded')
      containers.make_container(parent)
    end
    task.order = containers.take_orders(parent, 1)
    containers.attach(task, parent)
  end
  if checkout then checkouts.assign(task, checkout) end
  walks.each('dependents', task.id, update.mark_outside)
  return change
end

---@param task Task
---@param args table
local function set_route(task, args)
  local ticket, has_new_handler = task.ticket, args.handler and args.handler ~= task.handler
  tickets.set(task, '')
  -- Whoever names a handler submits that work.
  if has_new_handler and args.handler ~= '' and args.checkout then
    checkouts.assign(task, checkouts.register(args.checkout))
  end
  task.priority, task.handler = args.priority or task.priority, args.handler or task.handler
  if task.state == 'ready' then ticket = task.handler ~= '' and 'queued' or '' end
  tickets.set(task, has_new_handler and ticket == 'failed' and '' or ticket)
end

---@param task Task
---@param actor Actor
---@param args table
local function set_options(task, actor, args)
  local extra, method, is_for_holds = task.extra, args.texts and args.texts.method, false
  if method ~= nil and method ~= hashes.get('method', task.id) and task.state ~= 'failed' then extra.verdict = nil end
  texts.set(task, args.texts or {})
  task.had_due_date = extra.due_at
  for name, value in pairs(args.more or {}) do
    is_for_holds = is_for_holds or holds.depend_on_option(name) and extra[name] ~= (value or nil)
    extra[name] = value or nil
  end
  if args.priority or args.handler then set_route(task, args) end
  if is_for_holds then gate.reconsider(task) end
  if method ~= nil then requested_moves.review(task, actor) end
end

---@param task Task
function update.reconsider_all(task)
  if task.counts then
    walks.each('children', task.id, update.reconsider_all)
  elseif task.state ~= 'scheduled' then
    gate.reconsider(task)
  end
end

---@type Phase
local function apply(args)
  local task = records.get(args.id)
  ---@type Actor
  local actor = { role = 'caller', name = args.user, token = args.token }
  local parent = new_parent(task, args)
  local is_retagged = parent ~= nil or args.texts and args.texts.tags ~= nil
  records.announce(task)
  if is_retagged then texts.unindex_tags(task) end
  local change = args.dependencies and set_dependencies(task, args) or 0
  if parent ~= nil then change = change + move(task, parent) end
  dependencies.shift(task, change)
  set_options(task, actor, args)
  if is_retagged then texts.index_tags(task) end
  for name in pairs(holds.texts) do
    if parent ~= nil or args.texts and args.texts[name] ~= nil then update.reconsider_all(task) end
  end
  if args.note then texts.add_note(task, args.user, args.note) end
  if args.token and task.handler == '' then claim.renew(task, actor, args.client) end
  -- Each part of an edit sees a container as the part before left it, just as it would any other task.
  if args.texts and args.texts.method ~= nil then gate.settle(task.id) end
  if args.state then requested_moves.state(task, actor, args) end
  if args.verdict and args.state and not IS_RETRY[args.state] then gate.settle(task.id) end
  if args.verdict then
    requested_moves.verdict(task, actor, args.verdict, args.texts and args.texts.verdict_notes or nil)
  end
  args.texts, args.result = nil, nil
end

---In: id, user, and any of token, client, checkout, texts, more (options), priority, handler, dependencies (with `keep`,
---added to those that it has), unlisted ({id, refusal} for each task that must already be a dependency), group (''
---leaves its group), note, state, result, error, verdict.
---Out: the task, what it unblocked or cancelled, and the containers that it completed.
---@type Operation
update.operations.update = { phases = { check, search_for_cycle, apply }, reply = task_views.change }

return update
