-- A workspace's figures, for monitoring.

local LOOKED_AT = 20 -- tickets at the head of a queue, of which some may be stale

local function oldest(handler, priority)
  for _, job in ipairs(redis.call('LRANGE', rq.queue_key(rq.queue(handler, priority)), 0, LOOKED_AT - 1)) do
    local task = tickets.task(job)
    if task and task.ticket == 'queued' then return call.now - task.changed end
  end
  return 0
end

-- Out: counts, workers, queues as {handler, priority, waiting, oldest}, and the attempts' figures.
function views.reads.metrics()
  local queues, figures, stored = {}, {}, redis.call('HGETALL', call.prefix .. 'figures')
  for _, handler in ipairs(crew.handlers()) do
    for priority = 1, 3 do
      local waiting = tickets.load(handler)[priority]
      queues[#queues + 1] = { handler, priority, waiting, waiting > 0 and oldest(handler, priority) or 0 }
    end
  end
  for i = 1, #stored, 2 do
    figures[stored[i]] = stored[i + 1]
  end
  return {
    counts = status.count(nil), queues = queues, figures = figures, durations = attempts.DURATIONS,
    workers = redis.call('ZCOUNT', call.prefix .. 'leases', call.clock, '+inf'),
  }
end
