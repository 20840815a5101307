-- A worker's one call: record every finished slot and claim for every free one.
--
-- In: session, worker, turn, handlers, free, done, and optionally checkout, directory, directories, verify or job.
--   directory  the id of the one in which its handlers run, but for those that `directories` names
--   done    {id, token, 'completed', result} | {id, token, 'failed', error, traceback, retry, attempts allowed}
--           | {id, token, 'interrupted'}
--   turn    counts the session's calls. A repeat claims nothing and gets the same tasks again.
--   verify  also return the tokens that the session still holds, and the revoked ones that it has not reported on
--   alone   the handlers that need a process of their own. A task of one, or one that was in a crash, gets a session of its own.
--   job     claim only this ticket, which a stock RQ worker has taken off its queue
-- Out: tasks as [id, token, handler, attempt, epoch, params, timeout, sources, once], again, held, revoked.

local function finish(args)
  if #args.done > 1 then
    local ids = views.map(args.done, function(report) return report[1] end)
    tables.preload('tasks', ids)
    tables.preload('dependents', ids)
  end
  for _, report in ipairs(args.done) do
    local task, outcome = records.find(report[1]), report[3]
    if task and task.token == report[2] and (task.state == 'running' or outcome ~= 'interrupted') then
      task.reported = true
      if task.state ~= 'running' then attempts.adopt(task, args.worker, report[2]) end
      if outcome == 'completed' then
        attempts.complete(task, report[4] ~= 'null' and report[4])
      elseif outcome == 'failed' then
        attempts.fail(task, report[4], report[5] or nil, report[6], report[7])
      else
        attempts.release(task, outcome)
      end
    elseif task and task.more.stopping == report[2] then
      task.more.stopping = nil
      records.touch(task)
    end
    if not (task and task.reported) then call.batch('SREM', attempts.stopping_key(report[2]), report[2]) end
  end
  args.done = nil
end

local function claim_job(args, outcome)
  local task = tickets.task(args.job)
  if not task or task.ticket ~= 'queued' and task.ticket ~= 'failed' then return end
  task.in_queue = false
  if task.state == 'failed' then return resets.retry(task) end
  local allowed, wait = dispatch.allowance(task.handler)
  local offered = false
  for _, handler in ipairs(args.handlers) do
    offered = offered or handler == task.handler
  end
  offered = offered and checkouts.allows(checkouts.of(task), task.handler, args.checkout) and not attempts.is_stopping(task)
  -- A stock worker can't skip a queue, so what it may not run steps aside for a while.
  if not offered or allowed <= 0 then return states.schedule(task, call.now + math.min(offered and wait or dispatch.POSTPONED, 60000)) end
  task.stock = true
  dispatch.start(task, args)
  outcome.claimed[1] = task.id
end

local function claim(args, outcome)
  outcome.claimed = {}
  local last = tables.get('sessions', args.session)
  if not last then return end
  local turn, ids = string.match(last, '^(%d+)(.*)')
  args.turn_text = call.digits(args.turn)
  if args.turn <= tonumber(turn) then
    if args.turn == tonumber(turn) and args.turn > 0 then outcome.claimed = lists.split(ids) end
    return
  end
  if args.job then claim_job(args, outcome) elseif args.free > 0 then dispatch.claim(args, outcome) end
  tables.set('sessions', args.session, args.turn_text .. ' ' .. table.concat(outcome.claimed, ' '))
end

local function reply(outcome, args)
  local rows, prefix, prefix_alone = {}, args.session .. '.', args.session .. '-'
  for _, id in ipairs(outcome.claimed) do
    local task = records.find(id)
    local start = task and task.state == 'running' and string.sub(task.token, 1, #prefix)
    if start == prefix or start == prefix_alone then
      local more = task.more
      rows[#rows + 1] = '["t' .. id .. '","' .. task.token .. '","' .. task.handler .. '",' .. call.digits(task.attempts) .. ',"'
        .. call.digits(task.created) .. '-' .. call.digits(more.resets or 0) .. '",' .. (tables.get('params', id) or '{}') .. ','
        .. (more.timeout or 'null') .. ',' .. (more.sources and tables.get('sources', id) or 'null') .. (more.once and ',true]' or ',false]')
    end
  end
  local verified = ''
  if args.verify then
    local held = views.map(crew.held(args.session), function(id) return records.find(id).token end)
    verified = ',' .. cjson.encode(held) .. ',' .. cjson.encode(redis.call('SMEMBERS', attempts.stopping_key(args.session)))
  end
  return '[[' .. table.concat(rows, ',') .. '],' .. (outcome.again or 'null') .. verified .. ']'
end

steps.operations.exchange = { phases = { finish, claim }, quiet = true, reply = reply }

-- In: id, token, text. Replaces what a running attempt shows as its progress or output.
steps.operations.progress = {
  phases = { function(args)
    local task = records.find(args.id)
    if task and task.token == args.token then
      tables.set('progress', task.id, args.text)
      records.announce(task)
    end
  end },
}

-- In: id, token, worker, text. Adds a note for the attempt that holds the token, and changes nothing else.
steps.operations.note = {
  phases = { function(args)
    local task = records.get(args.id)
    attempts.require_token(task, args.token)
    texts.note(task, args.worker, args.text)
  end },
}
