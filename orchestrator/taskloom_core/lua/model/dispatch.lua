-- Chooses which tasks a worker gets: by priority, fairly between handlers, within the fleet's limits.
local dispatch = { POSTPONED = 1000 }

local WHILE_STOPPING = 300
local MINUTE = 60000
local NONE = {}
local MOST_BYTES = 2000000 -- of params in one reply

-- How many more of a handler's tasks may start now, and if its rate is what limits that, how soon
-- another may after those.
function dispatch.allowance(handler)
  local limit, allowed = call.limits[handler], math.huge
  if not limit then return allowed end
  if limit.concurrency then allowed = limit.concurrency - tickets.running(handler) end
  if not limit.per_minute then return allowed end
  local key, since = call.prefix .. 'starts:' .. handler, '(' .. call.digits(call.now - MINUTE)
  local left = limit.per_minute - redis.call('ZCOUNT', key, since, '+inf')
  if left > 0 and left > allowed then return allowed end
  local oldest = redis.call('ZRANGEBYSCORE', key, since, '+inf', 'WITHSCORES', 'LIMIT', math.max(0, -left), 1)
  return math.max(0, left), (oldest[2] or call.now) + MINUTE - call.now
end

function dispatch.start(task, args)
  local session = args.session
  if args.alone and (task.more.alone or args.alone[task.handler]) then
    session = session .. '-' .. task.id .. '-' .. args.turn_text
    crew.begin_alone(session, task)
  end
  -- With the turn, since a failover can make the same ticket be claimed twice.
  attempts.start(task, args.worker, session .. '.' .. task.id .. '.' .. call.digits(task.serial) .. '.' .. args.turn_text,
    args.directories and args.directories[task.handler] or args.directory)
  local limit = call.limits[task.handler]
  if limit and limit.per_minute then
    local key = call.prefix .. 'starts:' .. task.handler
    call.batch('ZADD', key, call.clock, task.token)
    call.write('ZREMRANGEBYSCORE', key, '-inf', call.digits(call.now - MINUTE))
    call.write('PEXPIRE', key, 2 * MINUTE)
  end
end

-- A task that takes its whole worker down loses every task in it. Keeping those on their last life apart means that
-- only the one that is to blame runs out of lives.
local function endangers(task, session, claimed)
  if not attempts.is_on_last_life(task) or task.more.alone then return false end
  for _, ids in ipairs({ claimed, crew.held(session) }) do
    for _, id in ipairs(ids) do
      local other = records.find(id)
      if other and other.state == 'running' and attempts.is_on_last_life(other) then return true end
    end
  end
  return false
end

-- Shares out free slots, each to the route whose handler has the fewest running, so a slow one can't fill them all.
local function share(routes, handler_of, priority, free, allowed)
  if #routes == 1 then
    return routes, { [routes[1]] = math.min(free, tickets.load(routes[1])[priority]) }
  end
  local shares, room, running, candidates = {}, {}, {}, {}
  for _, route in ipairs(routes) do
    local handler = handler_of[route] or route
    if tickets.load(route)[priority] > 0 and allowed[handler] > 0 then
      candidates[#candidates + 1] = route
      shares[route], room[handler], running[handler] = 0, allowed[handler], tickets.running(handler)
    end
  end
  for _ = 1, free do
    local best, best_handler
    for _, route in ipairs(candidates) do
      local handler = handler_of[route] or route
      local has_room = room[handler] > 0 and shares[route] < tickets.load(route)[priority]
      if has_room and (not best or running[handler] < running[best_handler]) then best, best_handler = route, handler end
    end
    if not best then break end
    shares[best], room[best_handler], running[best_handler] = shares[best] + 1, room[best_handler] - 1, running[best_handler] + 1
  end
  return candidates, shares
end

-- Claims up to `args.free` tasks into `outcome.claimed`. Sets `outcome.again` to how soon it is worth
-- asking again without being told.
function dispatch.claim(args, outcome)
  local routes, allowed, urgency, claimed, bytes = {}, {}, 3, outcome.claimed, 0
  local offered, handler_of = crew.routes(args)
  handler_of = handler_of or NONE
  tables.preload('load', offered)
  local first = #offered - #args.handlers
  for i = 1, #offered do
    local route = offered[i <= first and i or first + (i + args.turn) % #args.handlers + 1] -- ties go to each in turn
    local load = tickets.may_wait(route) and tickets.load(route)
    local handler, waiting, wait = handler_of[route] or route, load and load[1] + load[2] + load[3] or 0, nil
    if waiting > 0 then
      routes[#routes + 1] = route
      urgency = load[1] > 0 and 1 or load[2] > 0 and urgency > 2 and 2 or urgency
      allowed[handler], wait = dispatch.allowance(handler)
      if wait and waiting > allowed[handler] then outcome.again = math.min(wait, outcome.again or wait) end
    end
  end
  if #routes == 0 or rq.is_suspended() then return end
  for priority = urgency, 3 do
    local candidates, shares = share(routes, handler_of, priority, args.free - #claimed, allowed)
    for _, route in ipairs(candidates) do
      local handler = handler_of[route] or route
      local wanted, more = math.min(shares[route], allowed[handler]), true
      while wanted > 0 and more do
        if bytes > MOST_BYTES or call.spent > 2 * call.budget + 1000 then
          outcome.again = 0
          return
        end
        local tasks, ids = nil, {}
        -- A few first, so that tasks with large params don't come by the hundred.
        local batch = #claimed == 0 and 4 or math.ceil(MOST_BYTES / 4 / (bytes / #claimed + 1))
        tasks, more = tickets.pop(route, priority, math.min(wanted, batch))
        for _, task in ipairs(tasks) do
          local owner = checkouts.of(task)
          if task.state == 'failed' then
            resets.retry(task)
            outcome.again = 0
          elseif owner and owner ~= args.checkout and not checkouts.allows(owner, handler, args.checkout) then
            tickets.set(task, 'queued', owner)
            records.touch(task)
            outcome.again = 0
          elseif task.more.stopping and attempts.is_stopping(task) then
            states.schedule(task, call.now + WHILE_STOPPING)
            outcome.again = 0
          elseif endangers(task, args.session, claimed) then
            states.schedule(task, call.now + dispatch.POSTPONED)
            outcome.again = 0
          else
            dispatch.start(task, args)
            ids[#ids + 1], claimed[#claimed + 1] = task.id, task.id
          end
        end
        tables.preload('params', ids)
        for _, id in ipairs(ids) do
          bytes = bytes + #(tables.get('params', id) or '')
        end
        wanted, allowed[handler] = wanted - #ids, allowed[handler] - #ids
      end
    end
    if #claimed == args.free then return end
  end
end

return dispatch
