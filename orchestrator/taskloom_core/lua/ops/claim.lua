-- Agents' claims on tasks that name no handler.
local attempts = require('model.attempts')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local continuations = require('runtime.continuations')
local direct = require('runtime.direct')
local event_stream = require('runtime.event_stream')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local message_names = require('model.message_names')
local records = require('model.records')
local state_index = require('model.state_index')
local task_views = require('reads.task_views')
local timers = require('model.timers')

local claim = { operations = {} }

local DEFAULT_LEASE, SCANNED_A_STEP = 1800000, 100

---@param client string
---@return boolean
local function has_gone(client)
  return string.match(client, '^gateway%-') and direct.call('GET', keys.of('client', client)) ~= '1'
end

---Any call with a claim's token renews it, and takes it up again if it has lapsed untaken.
---@param task Task
---@param actor Actor
---@param client? string
function claim.renew(task, actor, client)
  local terms = task.extra.lapsed or task.extra
  if task.state == 'ready' then gate.apply(task, 'resume', actor) end
  if task.state ~= 'running' then return end
  -- An agent that kept its token through a restart of its gateway has not abandoned the task.
  local holder = terms.client
  if client and (not holder or has_gone(holder)) then holder = client end
  attempts.lease(task, terms.lease or DEFAULT_LEASE, terms.user or actor.name, holder)
end

---@param task Task
---@param args table
---@param outcome table
local function take(task, args, outcome)
  local token = string.sub(redis.sha1hex(args.secret .. task.id), 1, 24)
  gate.apply(
    task,
    'start',
    { role = 'caller', name = args.agent, directory = checkouts.register_directory(args.directory) },
    token
  )
  attempts.lease(task, args.lease, args.user, args.client)
  table.insert(outcome.claims, { id = task.id, token = token })
end

---@param id string
---@param tools? table<string, true>
---@return string?
local function missing_tool(id, tools)
  for _, tool in ipairs(tools and cjson.decode(hashes.get('tools', id) or '[]') or {}) do
    if tools and not tools[tool] then return tool end
  end
  return nil
end

---@param task Task
---@param args table
---@return string? reason why the caller can't claim it, besides its state
local function objection(task, args)
  local tool = missing_tool(task.id, args.tools)
  return task.counts and " is a container, which can't be claimed. Claim one of its subtasks."
    or task.handler ~= '' and ' names the handler "' .. task.handler .. '", so a worker runs it.'
    or task.extra.assignee == 'human' and ' is for a person, so nobody can claim it.'
    or task.extra.assignee and task.extra.assignee ~= args.agent and ' is assigned to ' .. task.extra.assignee .. '.'
    or task.extra.held_by == 'check' and ' is being checked. Take another task.'
    or task.state == 'running' and ' is already running for ' .. task.holder .. '. Take another task.'
    or tool and ' needs the tool "' .. tool .. '", which is not among those that you listed.'
    or args.root and args.root ~= task.root and ' is not in group "' .. args.group .. '".'
    or nil
end

---@param task Task
---@param args table
---@param outcome table
local function take_named(task, args, outcome)
  if args.take_over and task.extra.client == args.take_over then
    args.lease = args.lease or task.extra.lease
    gate.apply(task, 'release', gate.ENGINE, 'abandoned')
  end
  local reason = not args.lease and ' is no longer abandoned.' or objection(task, args)
  if reason then call.refuse('conflict', message_names.of(task) .. reason) end
  take(task, args, outcome)
end

---@param priority integer
---@param after? string
function claim.take_from(priority, after)
  local args, outcome = continuations.run.args, continuations.run.outcome
  local wanted = args.tools and SCANNED_A_STEP or args.limit - #outcome.claims
  local own = args.agent ~= 'human' and state_index.lane_for(args.agent, priority) or nil
  local members = state_index.range({ state_index.AGENT[priority], own }, args.root, wanted, after)
  for _, id in ipairs(state_index.ids(members)) do
    if not missing_tool(id, args.tools) then take(records.get(id), args, outcome) end
    if #outcome.claims == args.limit then return end
  end
  if #members == wanted then
    continuations.push(claim.take_from, priority, members[wanted])
  elseif priority < 3 then
    continuations.push(claim.take_from, priority + 1)
  end
end

---In: agent, user, client, secret (random), lease, limit, and any of directory, group, id, tools (a set), swept. With
---id, take_over names a gone client whose claim may be ended first. With no lease, that claim's term is kept.
---Out: {id, token} for each claim, by priority and then order; or overdue, to ask for a sweep first.
---@type Operation
claim.operations.claim = {
  phases = {
    function(args, outcome)
      outcome.claims = {}
      -- Where no gateway or worker sweeps, the caller has to.
      outcome.overdue = not args.swept and timers.next_in() == 0 or nil
      if outcome.overdue then return end
      timers.watch()
      args.root = args.group and records.group(args.group).id
      if args.id then
        take_named(records.get(args.id), args, outcome)
      else
        continuations.push(claim.take_from, 1)
      end
    end,
  },
  reply = function(outcome)
    local reply = {
      claims = outcome.claims,
      overdue = outcome.overdue,
      event = not outcome.claims[1] and event_stream.latest() or nil,
    }
    if #outcome.claims == 1 then reply.task = task_views.whole(records.get(outcome.claims[1].id)) end
    return reply
  end,
}

return claim
