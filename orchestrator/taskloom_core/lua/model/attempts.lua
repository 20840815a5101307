-- Attempts: starting one, the ways that it can end, and the history and figures that it leaves.
local attempts = {}

local MAX_LOSSES = 3
local FIRST_BACKOFF, LONGEST_BACKOFF = 1000, 300000
local DURATIONS = { 10, 100, 1000, 10000, 60000, 600000, 3600000 }
attempts.DURATIONS = DURATIONS

local tally

function attempts.open()
  tally = nil
end

local function measure(task, outcome)
  local took, bucket = call.now - task.started, 1
  while DURATIONS[bucket] and took > DURATIONS[bucket] do
    bucket = bucket + 1
  end
  tally = tally or {}
  local figure = task.handler .. ' ' .. outcome .. ' ' .. call.digits(bucket)
  tally[figure] = (tally[figure] or 0) + 1
  if took > 0 then tally[task.handler] = (tally[task.handler] or 0) + took end
end

-- "handler outcome N" counts attempts by their place among DURATIONS, and "handler" adds up their time.
function attempts.flush()
  if not tally then return end
  for figure, amount in pairs(tally) do
    call.write('HINCRBY', call.prefix .. 'figures', figure, call.digits(amount))
  end
end

function attempts.entry(task, outcome, ended)
  return {
    attempt = task.attempts, outcome = outcome, by = task.holder, started_at = task.started, ended_at = ended,
    directory = task.directory ~= '' and tables.get('directories', task.directory) or nil,
  }
end

local function remember(task, entry)
  local key = call.prefix .. 'history:' .. task.id
  call.write('RPUSH', key, cjson.encode(entry))
  call.write('LTRIM', key, -KEPT_ATTEMPTS, -1)
  call.spent = call.spent + 2
  task.more.history, task.holder, task.directory = true, '', ''
end

-- A plain success stays in the record, which saves most tasks a history of their own. This moves it
-- out before the record is used again.
function attempts.archive(task)
  if task.state == 'completed' and task.holder ~= '' then remember(task, attempts.entry(task, 'completed', task.changed)) end
end

local function set_error(task, problem)
  if problem or task.more.erred then tables.set('error', task.id, problem or false) end
  task.more.erred = problem and true or nil
end

-- Setting an absent field to nil still makes Lua grow the table, so these look first.
local function drop_claim(task)
  local more = task.more
  task.token = ''
  if more.lease then more.lease, more.graced, more.user, more.client = nil, nil, nil, nil end
end

-- Ends the current attempt. The caller then moves the task.
function attempts.close(task, outcome, problem, traceback)
  local entry = attempts.entry(task, outcome, call.now)
  entry.error, entry.traceback = problem, traceback
  measure(task, outcome)
  remember(task, entry)
  if problem then set_error(task, problem) end
  drop_claim(task)
end

local function number(task, holder)
  local more = task.more
  if more.numbered then more.numbered = nil else task.attempts = task.attempts + 1 end
  if more.lapsed then more.lapsed = nil end
  task.holder, task.started = holder, call.now
end

function attempts.start(task, holder, token, directory)
  number(task, holder)
  task.token, task.directory = token, directory or ''
  states.transition(task, 'running')
end

-- An outcome reported for a task that is not running: by someone who never started it, or, with its
-- token, by a holder whose lease has lapsed while nobody else took the task.
function attempts.adopt(task, holder, token)
  if task.state == 'running' then return end
  local started = token and task.started or call.now
  if token then
    task.more.numbered, holder, task.directory = true, task.more.lapsed.holder, task.more.lapsed.directory or ''
    if task.state ~= 'ready' then states.transition(task, 'ready') end
  end
  number(task, holder)
  task.started = started
end

function attempts.complete(task, result)
  if result then tables.set('result', task.id, result) end
  if task.more.erred then set_error(task, nil) end
  task.succeeded = true
  if task.more.verify then
    attempts.close(task, 'completed')
    return states.transition(task, 'verifying')
  end
  measure(task, 'completed')
  drop_claim(task)
  states.transition(task, 'completed')
end

-- `retry` is false for none, true to back off, or a delay. `allowed` is how many attempts its handler asks for.
function attempts.fail(task, problem, traceback, retry, allowed)
  local more = task.more
  attempts.close(task, 'failed', problem, traceback)
  more.failures = (more.failures or 0) + 1
  if not retry or more.once or more.failures >= (more.max_attempts or allowed or DEFAULT_ATTEMPTS) then
    return states.transition(task, 'failed')
  end
  if retry == true then
    local jitter = 0.5 + (task.id * 7919 + call.now) % 1000 / 2000
    retry = math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ^ (more.failures - (more.delays or 0) - 1)) * jitter
  else
    more.delays = (more.delays or 0) + 1 -- a delay that the handler asked for does not lengthen the backoff
  end
  states.schedule(task, call.now + math.floor(retry))
end

-- The token and the claim's terms stay, so that a late result counts if it comes before the next taker.
-- If its process `was_shared`, another task may be to blame, so this one runs alone from now on and no loss counts.
function attempts.lose(task, problem, was_shared)
  local more, token = task.more, task.token
  more.lapsed = { holder = task.holder, lease = more.lease, user = more.user, client = more.client, directory = task.directory }
  attempts.close(task, 'lost', problem)
  task.token = token
  if was_shared then more.alone, more.numbered = true, not more.once or nil else more.losses = (more.losses or 0) + 1 end
  states.transition(task, (more.once or (more.losses or 0) >= MAX_LOSSES) and 'failed' or 'ready')
end

function attempts.is_on_last_life(task)
  return task.more.losses == MAX_LOSSES - 1
end

-- Ends an attempt at no cost: the next one has the same number.
function attempts.release(task, outcome)
  if task.more.once and outcome == 'interrupted' then
    attempts.close(task, outcome, 'Its worker stopped it part-way, and retryOnFailure is false, so it was not run again.')
    return states.transition(task, 'failed')
  end
  attempts.close(task, outcome)
  task.more.numbered = true
  states.transition(task, 'ready')
end

-- Where the revoked tokens of a session are kept until it reports on them or ends. `token` may be just the session.
function attempts.stopping_key(token)
  return call.prefix .. 'stopping:' .. string.match(token, '^[^.]+')
end

function attempts.is_stopping(task)
  local token = task.more.stopping
  if token and redis.call('SISMEMBER', attempts.stopping_key(token), token) == 0 then task.more.stopping = nil end
  return task.more.stopping
end

-- Takes a task's claim away, whoever holds it. No worker starts it again until the one that ran it has stopped.
function attempts.revoke(task, outcome)
  if task.ticket == 'started' or task.ticket == 'stock' then
    task.more.stopping = task.token
    call.batch('SADD', attempts.stopping_key(task.token), task.token)
  end
  if task.state == 'running' and not task.more.counts then attempts.close(task, outcome) end
  task.token = ''
  records.touch(task)
end

function attempts.reject(task, notes, judge)
  local problem = notes or 'Verification failed.'
  task.holder, task.started, task.more.verdict = judge, call.now, 'failed'
  attempts.close(task, 'rejected', problem)
end

-- Clears what the last attempt left, for a retry or, with `from_start`, a reset.
function attempts.clear(task, from_start)
  local more = task.more
  attempts.archive(task)
  more.failures, more.delays, more.losses, more.verdict, task.token = nil, nil, nil, nil, ''
  for _, name in ipairs({ 'result', 'verdict_notes', 'progress' }) do
    tables.set(name, task.id, false)
  end
  if from_start or more.counts then set_error(task, nil) end
  if from_start then
    if task.attempts > 0 then more.resets = (more.resets or 0) + 1 end
    task.attempts, more.numbered = 0, nil
  elseif task.attempts > 0 and not more.numbered and not more.counts then
    task.attempts, more.numbered = task.attempts + 1, true
  end
  records.announce(task)
end

function attempts.refuse_stale(task)
  call.refuse('stale_claim', 'The claim on ' .. records.label(task) .. ' is no longer held: the task is ' .. task.state
    .. (task.state == 'running' and task.holder ~= '' and ' for ' .. task.holder or '')
    .. '. Stop working on it, and claim another.')
end

-- Refuses a token that is not the task's, and the lack of one while the task is claimed.
function attempts.require_token(task, token)
  if token and token ~= task.token then
    attempts.refuse_stale(task)
  elseif not token and task.token ~= '' and task.state == 'running' then
    call.refuse('conflict', records.label(task) .. ' is claimed by ' .. task.holder
      .. '. Pass its claimToken, or cancel or reset the task to revoke the claim.')
  end
end

function attempts.lease(task, term, user, client)
  local more = task.more
  more.lease, more.graced, more.user, more.client, task.due = term, nil, user, client, call.now + term
  records.touch(task)
end

return attempts
