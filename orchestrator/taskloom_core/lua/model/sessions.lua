-- Workers' sessions. A session is the life of one process that runs handlers, and its one lease
-- covers every task that it holds, so renewing costs the same at any concurrency.
local crew = {}

local LEASE = 10000
local SHOWN_EXECUTIONS = 16
local ENDED_A_STEP = 100
local STOPPED_BY_RQ = "Stopped by RQ's stop-job command."

function crew.held(session)
  return redis.call('SMEMBERS', call.prefix .. 'held:' .. session)
end

-- A sample of the handlers that a worker has offered or a task has waited for.
function crew.some_handlers(most)
  return redis.call('SRANDMEMBER', call.prefix .. 'queues', most)
end

-- How many live workers may run a handler for a checkout, up to `most`. No stock worker sees what is set aside.
function crew.workers_for(handler, checkout, most, is_aside)
  return rq.listeners(rq.queue(handler, 2), most, checkout and function(worker)
    if not worker then return not is_aside end
    return checkouts.allows(checkout, handler, worker ~= '' and worker or nil)
  end)
end

-- The routes that a worker may take from, and the handler of each that is set aside. Those are older, so come first.
function crew.routes(args)
  if not call.aside then return args.handlers end
  local routes, handler_of, offered = {}, {}, {}
  for _, handler in ipairs(args.handlers) do
    offered[handler] = true
  end
  for _, aside in ipairs(tickets.aside()) do
    if offered[aside[2]] and checkouts.allows(aside[3], aside[2], args.checkout) then
      routes[#routes + 1], handler_of[aside[1]] = aside[1], aside[2]
    end
  end
  for _, handler in ipairs(args.handlers) do
    routes[#routes + 1] = handler
  end
  return routes, handler_of
end

-- A handler's limit is the strictest that any live session declares.
local function merge_limits(session, declared)
  local by_session = cjson.decode(tables.get('meta', 'declared_limits') or '{}')
  if not by_session[session] and not declared then return end
  by_session[session] = declared
  local merged = {}
  for _, limits in pairs(by_session) do
    for handler, limit in pairs(limits) do
      merged[handler] = merged[handler] or {}
      for name, value in pairs(limit) do
        merged[handler][name] = math.min(value, merged[handler][name] or value)
      end
    end
  end
  tables.set('meta', 'declared_limits', next(by_session) ~= nil and cjson.encode(by_session))
  tables.set('meta', 'limits', next(merged) ~= nil and cjson.encode(merged))
end

-- Starts a session that holds just this task, as if it had claimed it on its first turn.
function crew.begin_alone(session, task)
  tables.set('sessions', session, '1 ' .. task.id)
  call.write('ZADD', call.prefix .. 'leases', call.digits(call.now + LEASE), session)
end

-- In: session, handlers (name to description), limits, directories, checkout. Starts the session's lease.
steps.operations.enlist = {
  phases = { function(args)
    tables.set('sessions', args.session, tables.get('sessions', args.session) or '0')
    call.write('ZADD', call.prefix .. 'leases', call.digits(call.now + LEASE), args.session)
    merge_limits(args.session, args.limits)
    local checkout = checkouts.register(args.checkout)
    for _, directory in ipairs(args.directories) do
      checkouts.register_directory(directory)
    end
    for handler, description in pairs(args.handlers) do
      for _, name in ipairs({ handler, checkout and checkouts.qualify(handler, checkout) }) do
        if tables.get('handlers', name) ~= description then tables.set('handlers', name, description) end
      end
      call.batch('SADD', call.prefix .. 'queues', handler)
      for priority = 1, 3 do
        rq.list_queue(rq.queue(handler, priority))
      end
    end
  end },
}

-- In: session, handlers, checkout (its id), and worker if RQ is to show its jobs.
-- Out: alive (false once the lease has lapsed), running, waiting, suspended, tokens (those held, as one string),
-- and turn (that of the session's last whole exchange, or -1 if one may be under way).
steps.operations.renew = {
  concurrent = true,
  phases = { function(args, outcome)
    outcome.alive = redis.call('ZSCORE', call.prefix .. 'leases', args.session) and true or false
    if outcome.alive then call.write('ZADD', call.prefix .. 'leases', call.digits(call.now + LEASE), args.session) end
    local held, jobs, tokens = crew.held(args.session), {}, {}
    tables.preload('tasks', held)
    for i, id in ipairs(held) do
      local task = records.find(id)
      tokens[i] = task.token
      if i <= SHOWN_EXECUTIONS then jobs[i] = rq.job_id(id, task.serial) end
    end
    local last = not call.suspended and tables.get('sessions', args.session)
    outcome.tokens, outcome.turn = table.concat(tokens, ' '), last and tonumber(string.match(last, '^%d+')) or -1
    if args.worker then rq.show_executions(args.worker, jobs, LEASE) end
    outcome.running = #held + redis.call('SCARD', attempts.stopping_key(args.session))
    outcome.waiting, outcome.suspended = 0, rq.is_suspended()
    tables.preload('load', args.handlers)
    for _, route in ipairs((crew.routes(args))) do
      outcome.waiting = outcome.waiting + tickets.waiting(route)
    end
  end },
}

-- A stock worker answers RQ's stop-job command by killing the process, which can then report nothing.
function crew.was_stopped_by_rq(task)
  return task.ticket == 'stock' and rq.status(rq.job_id(task.id, task.serial)) == 'stopped'
end

-- `problem` is why the attempts were lost, or '' if they were only interrupted.
function steps.actions.end_attempts(ids, problem)
  for _, id in ipairs(ids) do
    local task = records.find(id)
    if crew.was_stopped_by_rq(task) then
      attempts.fail(task, STOPPED_BY_RQ, nil, false)
    elseif problem == '' then
      attempts.release(task, 'interrupted')
    else
      attempts.lose(task, problem, steps.operation.args.was_shared)
    end
  end
end

function crew.end_session(session, problem)
  local held = crew.held(session)
  for first = 1, #held, ENDED_A_STEP do
    steps.push('end_attempts', { unpack(held, first, math.min(#held, first + ENDED_A_STEP - 1)) }, problem)
  end
  tables.set('sessions', session, false)
  call.batch('ZREM', call.prefix .. 'leases', session)
  call.write('DEL', attempts.stopping_key(session))
  merge_limits(session, nil)
  events.announce('workers')
end

-- In: session, problem, was_shared.
steps.operations.retire = {
  phases = { function(args) crew.end_session(args.session, args.problem) end },
}

-- Ends sessions whose lease has lapsed, unless an outage has just ended. Returns whether there may be more.
function crew.reap(resumed)
  if resumed + LEASE > call.now then return false end
  local lapsed = redis.call('ZRANGEBYSCORE', call.prefix .. 'leases', '-inf', call.clock, 'LIMIT', 0, 10)
  for _, session in ipairs(lapsed) do
    crew.end_session(session, 'Its worker stopped renewing its lease.')
  end
  return #lapsed == 10
end

-- In: names, most_workers (to count), checkout. Out: for as many as the budget allows, its description, the live
-- workers that may run it for the caller's checkout, and its load.
function views.reads.handlers(args)
  local found, checkout = {}, checkouts.suppose(args.checkout)
  for i, name in ipairs(args.names) do
    if i > 1 and call.spent > call.budget + 1000 then break end
    local waiting = 0
    for _, route in ipairs(tickets.routes(name)) do
      waiting = waiting + tickets.waiting(route)
    end
    local description = checkout and tables.get('handlers', checkouts.qualify(name, checkout)) or tables.get('handlers', name)
    found[i] = {
      name = name, description = description or nil, limit = call.limits[name],
      workers = crew.workers_for(name, checkout, args.most_workers), waiting = waiting, running = tickets.running(name),
    }
  end
  return found
end

return crew
