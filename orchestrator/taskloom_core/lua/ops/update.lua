-- Changes one stored task: its text, options, dependencies, group, state and verdict, all or nothing.
local automation = require('model.automation')
local checkouts = require('model.checkouts')
local claim = require('ops.claim')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local hooks = require('model.hooks')
local limit = require('model.holds.limit')
local records = require('model.records')
local requested_moves = require('ops.requested_moves')
local task_options = require('model.task_options')
local task_views = require('reads.task_views')
local texts = require('model.texts')
local tickets = require('rq.tickets')
local update_checks = require('ops.update_checks')
local update_edges = require('ops.update_edges')
local walks = require('model.walks')

local update = { operations = {} }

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
  local params = args.texts and args.texts.params
  local is_rerouted = (args.handler or task.handler) ~= task.handler
    or (args.priority or task.priority) ~= task.priority
    or params ~= nil and params ~= hashes.get('params', task.id)
  texts.set(task, args.texts or {})
  task.had_due_date = extra.due_at
  for name, value in pairs(args.more or {}) do
    local is_held_by_it = holds.depend_on_option(name) or name == 'signal_timeout' or name == 'assignee'
    is_for_holds = is_for_holds or is_held_by_it and name ~= 'check' and extra[name] ~= (value or nil)
    if name == 'assignee' and value == 'human' and extra[name] ~= value and task.state == 'ready' then
      hooks.note_assignment(task)
    end
    extra[name] = value or nil
  end
  if method == false and not (args.more and args.more.verifier) then extra.verifier = nil end
  task_options.complete(task)
  if args.priority or args.handler then set_route(task, args) end
  if is_rerouted and (extra.permits or extra.parked) and task.state ~= 'running' then
    limit.give_back(task)
    if extra.parked or task.state == 'ready' then gate.apply(task, 'admit', gate.ENGINE) end
  end
  if is_for_holds then gate.reconsider(task) end
  if method ~= nil or extra.verifier or task.counts then requested_moves.review(task, actor) end
  gate.follow_fate(task)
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
local function prepare(args)
  if args.more and (args.more.run_when or args.more.allow_failure) then automation.track_fates() end
end

---@type Phase
local function apply(args)
  local task = records.get(args.id)
  ---@type Actor
  local actor = { role = 'caller', name = args.user, token = args.token, via = args.via, checkout = args.checkout }
  local parent = update_checks.new_parent(task, args)
  local is_retagged = parent ~= nil or args.texts and args.texts.tags ~= nil
  records.announce(task)
  if is_retagged then texts.unindex_tags(task) end
  update_edges.apply(task, parent, actor, args)
  set_options(task, actor, args)
  if is_retagged then texts.index_tags(task) end
  for name in pairs(holds.texts) do
    if parent ~= nil or args.texts and args.texts[name] ~= nil then update.reconsider_all(task) end
  end
  if args.note then texts.add_note(task, args.user, args.note) end
  if args.token and task.handler == '' then claim.renew(task, actor, args.client) end
  -- Each part of an edit sees a container as the part before left it, just as it would any other task.
  local has_new_method = args.texts and args.texts.method ~= nil or task.extra.verifier
  if has_new_method or args.dependencies and args.state == 'completed' then gate.settle(task.id) end
  if args.state then requested_moves.state(task, actor, args) end
  if args.verdict and args.state and not update_checks.IS_RETRY[args.state] then gate.settle(task.id) end
  if args.verdict then
    requested_moves.verdict(
      task,
      actor,
      args.verdict,
      { notes = args.texts and args.texts.verdict_notes or nil, retry = args.retry }
    )
  end
  args.texts, args.result = nil, nil
end

---In: id, user, via, and any of token, client, checkout, texts, more (options), priority, handler, dependencies (with `keep`,
---added to those that it has), unlisted ({id, refusal} for each task that must already be a dependency), group (''
---leaves its group), note, state, result, error, verdict, retry (with a failed verdict).
---Out: the task, what it unblocked or cancelled, and the containers that it completed.
---@type Operation
update.operations.update = {
  phases = { update_checks.check, update_checks.search_for_cycle, prepare, update_edges.count_fates, apply },
  reply = task_views.change,
}

return update
