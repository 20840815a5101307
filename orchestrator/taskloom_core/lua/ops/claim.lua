-- Agents' claims on tasks that name no handler.
local claims = {}

local DEFAULT_LEASE = 1800000
local SCANNED_A_STEP = 100

local function has_gone(client)
  return string.match(client, '^gateway%-') and redis.call('GET', call.prefix .. 'client:' .. client) ~= '1'
end

-- Any call with a claim's token renews it, and takes it up again if it has lapsed untaken.
function claims.renew(task, token, user, client)
  local terms = task.more
  if task.state == 'ready' then
    terms, task.more.numbered = task.more.lapsed, true
    attempts.start(task, terms.holder, token, terms.directory)
  end
  if task.state ~= 'running' then return end
  -- An agent that kept its token through a restart of its gateway has not abandoned the task.
  local holder = terms.client
  if client and (not holder or has_gone(holder)) then holder = client end
  attempts.lease(task, terms.lease or DEFAULT_LEASE, terms.user or user, holder)
end

local function take(task, args, outcome)
  local token = string.sub(redis.sha1hex(args.secret .. task.id), 1, 24)
  attempts.start(task, args.agent, token, checkouts.register_directory(args.directory))
  attempts.lease(task, args.lease, args.user, args.client)
  table.insert(outcome.claims, { id = task.id, token = token })
end

local function missing_tool(id, tools)
  local required = tools and tables.get('tools', id)
  for _, tool in ipairs(required and cjson.decode(required) or {}) do
    if not tools[tool] then return tool end
  end
end

local function take_named(task, args, outcome)
  local label, tool = records.label(task), missing_tool(task.id, args.tools)
  if args.take_over and task.more.client == args.take_over then
    args.lease = args.lease or task.more.lease
    attempts.release(task, 'abandoned')
  elseif args.take_over and not args.lease then
    call.refuse('conflict', label .. ' is no longer abandoned.')
  end
  if task.more.counts then
    call.refuse('conflict', label .. " is a container, which can't be claimed. Claim one of its subtasks.")
  elseif task.handler ~= '' then
    call.refuse('conflict', label .. ' names the handler "' .. task.handler .. '", so a worker runs it.')
  elseif task.state == 'running' then
    call.refuse('conflict', label .. ' is already running for ' .. task.holder .. '. Take another task.')
  elseif tool then
    call.refuse('conflict', label .. ' needs the tool "' .. tool .. '", which is not among those that you listed.')
  elseif args.root and args.root ~= task.root then
    call.refuse('conflict', label .. ' is not in group "' .. args.group .. '".')
  end
  if task.state == 'pending' then causes.require_unblocked(task, 'start') end
  states.require(task, 'running')
  take(task, args, outcome)
end

function steps.actions.claim_from(priority, after)
  local args, outcome = steps.operation.args, steps.operation.outcome
  local wanted = args.tools and SCANNED_A_STEP or args.limit - #outcome.claims
  local members = lanes.range({ lanes.AGENT[priority] }, args.root, wanted, after)
  for _, id in ipairs(lanes.ids(members)) do
    if not missing_tool(id, args.tools) then take(records.find(id), args, outcome) end
    if #outcome.claims == args.limit then return end
  end
  if #members == wanted then
    steps.push('claim_from', priority, members[wanted])
  elseif priority < 3 then
    steps.push('claim_from', priority + 1)
  end
end

-- In: agent, user, client, secret (random), lease, limit, and any of directory, group, id, tools (a set), swept.
-- With id, take_over names a gone client whose claim may be ended first. With no lease, that claim's term is kept.
-- Out: {id, token} for each claim, by priority and then order; or overdue, to ask for a sweep first.
steps.operations.claim = {
  phases = { function(args, outcome)
    outcome.claims = {}
    -- Where no gateway or worker sweeps, the caller has to.
    outcome.overdue = not args.swept and timers.next_in() == 0 or nil
    if outcome.overdue then return end
    timers.watch()
    args.root = args.group and records.group(args.group).id
    if args.id then take_named(records.get(args.id), args, outcome) else steps.push('claim_from', 1) end
  end },
  reply = function(outcome)
    local reply = { claims = outcome.claims, overdue = outcome.overdue, event = #outcome.claims == 0 and events.latest() or nil }
    if #outcome.claims == 1 then reply.task = views.task(records.get(outcome.claims[1].id)) end
    return reply
  end,
}

return claims
