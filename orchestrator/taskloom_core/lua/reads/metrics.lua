-- A workspace's figures, for monitoring.

local LOOKED_AT = 20 -- tickets at the head of a queue, of which some may be stale

local function oldest(route, priority)
  for _, job in ipairs(redis.call('LRANGE', rq.queue_key(rq.queue(route, priority)), 0, LOOKED_AT - 1)) do
    local task = tickets.task(job)
    if task and task.ticket == 'queued' then return call.now - task.changed end
  end
  return 0
end

-- In: handlers. Out: {handler, priority, waiting, oldest} for each of their queues.
function views.reads.queues(args)
  local queues = {}
  for _, handler in ipairs(args.handlers) do
    for priority = 1, 3 do
      local queue = { handler, priority, 0, 0 }
      for _, route in ipairs(tickets.routes(handler)) do
        local waiting = tickets.load(route)[priority]
        if waiting > 0 then queue[3], queue[4] = queue[3] + waiting, math.max(queue[4], oldest(route, priority)) end
      end
      queues[#queues + 1] = queue
    end
  end
  return queues
end

-- Out: counts, workers, and the attempts' figures.
function views.reads.metrics()
  local figures, stored = {}, redis.call('HGETALL', call.prefix .. 'figures')
  for i = 1, #stored, 2 do
    figures[stored[i]] = stored[i + 1]
  end
  return {
    counts = status.count(nil), figures = figures, durations = attempts.DURATIONS,
    workers = redis.call('ZCOUNT', call.prefix .. 'leases', call.clock, '+inf'),
  }
end
