-- The one table of what can happen to a task. Each event says from which states it is allowed, who may send it, what
-- it does, and to which states that can lead. gate.lua enforces it.
local attempts = require('model.attempts')
local call = require('runtime.call')
local constants = require('constants')
local container_counts = require('model.container_counts')
local attempt_metrics = require('model.attempt_metrics')
local feedback = require('model.feedback')
local hashes = require('runtime.hashes')
local child_standings = require('model.child_standings')
local states = require('model.states')
local stopping = require('model.stopping')

---@class Actor
---@field role 'caller'|'worker'|'engine' A caller is an agent or a person.
---@field name string
---@field token? string the one that it presents
---@field directory? string the id of the one in which it works
---@field via? string the interface through which a caller came
---@field checkout? Checkout a caller's
---@field is_stock? boolean a plain RQ worker

---@alias Senders
---| 'anyone' # who may write
---| 'taker' # anyone who presents no token: an old token starts nothing
---| 'claimant' # whoever presents the task's token, or anyone while it is not claimed
---| 'engine' # only the engine itself

---@class Event
---@field from States
---@field from_lapsed? States also from these, with the token of a claim that lapsed and that nobody has taken since
---@field by Senders
---@field on? 'leaf'|'container' if not both
---@field to States If its effect gives `ready`, a hold may make that `pending` or `scheduled`.
---@field effect? fun(task: Task, actor: Actor, detail: any): State?, integer? The state, if `to` has several, and its time.
---@field goal? string for a refusal: "it can't be set to ..."
---@field verb? string for a refusal: "it can't ..."

---@class Failure
---@field error string
---@field traceback? string
---@field retry boolean|number false for none, true to back off, or a delay
---@field allowed? integer how many attempts its handler asks for
---@field result? string

local set = states.set
local STORED = set(unpack(states.NAMES))
local AFTER_A_LAPSE = set('pending', 'scheduled', 'ready', 'failed')

---@param task Task
---@param actor Actor
---@param result? string
---@return State
local function succeed(task, actor, result)
  if task.state ~= 'running' then attempts.adopt(task, actor) end
  if result then hashes.set('result', task.id, result) end
  if task.extra.erred then attempts.set_error(task, nil) end
  task.succeeded = true
  if task.extra.verify or task.extra.check then
    attempts.close(task, 'completed')
    return task.extra.check and 'running' or 'verifying'
  end
  attempt_metrics.count(task, 'completed')
  attempts.drop_claim(task)
  return 'completed'
end

---@param task Task
---@param actor Actor
---@param failure Failure
---@return State
---@return integer? due
local function fail(task, actor, failure)
  local extra, retry = task.extra, failure.retry
  if extra.checks and retry == true then retry = false end -- an error is a check's way to say no
  if task.state ~= 'running' then attempts.adopt(task, actor) end
  if failure.result then hashes.set('result', task.id, failure.result) end
  local directory = task.directory
  attempts.close(task, 'failed', failure.error, failure.traceback)
  if extra.checks then task.directory = directory end -- for the history of the task that it checks
  extra.failures = (extra.failures or 0) + 1
  if
    not retry
    or extra.once
    or extra.failures >= (extra.max_attempts or failure.allowed or constants.DEFAULT_ATTEMPTS)
  then
    return 'failed'
  end
  if retry == true then return 'scheduled', call.now + attempts.backoff(task) end
  extra.delays = (extra.delays or 0) + 1
  return 'scheduled', call.now + math.floor(retry)
end

---The token and the claim's terms stay, so that a late result counts if it comes before the next taker.
---@param task Task
---@param loss {problem: string, was_shared?: boolean} In a shared process, another task may be to blame.
---@return State
local function lose(task, _, loss)
  local extra, token = task.extra, task.token
  extra.lapsed =
    { holder = task.holder, directory = task.directory, lease = extra.lease, user = extra.user, client = extra.client }
  attempts.close(task, 'lost', loss.problem)
  task.token = token
  if loss.was_shared then
    extra.alone, extra.numbered = true, not extra.once or nil
  else
    extra.losses = (extra.losses or 0) + 1
  end
  if not extra.once and (extra.losses or 0) < attempts.MOST_LOSSES then return 'ready' end
  if call.tracks_fates then task.token = '' end -- other work may now start because it has failed
  return 'failed'
end

---Ends an attempt at no cost: the next one has the same number.
---@param task Task
---@param outcome 'interrupted'|'released'|'abandoned'
---@return State
local function release(task, _, outcome)
  if task.extra.once and outcome == 'interrupted' then
    attempts.close(
      task,
      outcome,
      'Its worker stopped it part-way, and retryOnFailure is false, so it was not run again.'
    )
    return 'failed'
  end
  attempts.close(task, outcome)
  task.extra.numbered = true
  return 'ready'
end

---Sends work back for another round, which uses no attempt.
---@param task Task
---@return State
local function start_round(task)
  local extra = task.extra
  extra.round, extra.numbered, extra.verdict = (extra.round or 0) + 1, true, nil
  hashes.set('result', task.id, false)
  return 'ready'
end

---@param task Task
---@param actor Actor
---@param rejection {notes?: string, retry?: boolean}
---@return State
local function reject(task, actor, rejection)
  local notes = rejection.notes or 'Verification failed.'
  task.holder, task.started, task.extra.verdict = actor.name, call.now, 'failed'
  attempts.close(task, 'rejected', notes, nil, { via = actor.via })
  feedback.add(task, { kind = 'verdict', by = actor.name, text = notes })
  return rejection.retry and start_round(task) or 'failed'
end

---@param task Task
---@param finding {started: integer, directory: string, problem?: string}
---@return State?
local function judge_by_check(task, _, finding)
  local extra, problem = task.extra, finding.problem
  task.holder, task.started, task.directory = extra.check, finding.started, finding.directory
  attempts.close(task, problem and 'rejected' or 'checked', problem, nil, { via = 'check' })
  if task.counts then
    extra.checked = problem and 'failed' or 'passed'
    return 'running'
  elseif not problem then
    return extra.verify and 'verifying' or 'completed'
  end
  feedback.add(task, { kind = 'check', by = extra.check, text = problem })
  extra.failed_checks = (extra.failed_checks or 0) + 1
  local has_rounds_left = not extra.once and extra.failed_checks < (extra.rounds or constants.DEFAULT_ROUNDS)
  return has_rounds_left and start_round(task) or 'failed'
end

---@param task Task
---@param actor Actor
---@param cause {reason?: string, by_rule?: 'own'|'container'}
local function skip(task, actor, cause)
  if actor.token and task.state == 'running' then
    attempts.close(task, 'skipped', nil, nil, { reason = cause.reason })
  else
    attempts.revoke(task, 'skipped')
  end
  if task.extra.verdict then container_counts.drop_verdict(task) end
  hashes.set('result', task.id, false)
  task.extra.by_rule = cause.by_rule
end

---@param task Task
local function reset(task)
  attempts.revoke(task, 'cancelled')
  attempts.clear(task, true)
  task.extra.closed, task.extra.reopened = nil, nil
end

---A container's own state changes only by `settle`. Any other event changes the facts that its state follows from.
---@type table<string, Event>
local events = {
  -- Holds

  offer = {
    from = set('pending'),
    by = 'engine',
    on = 'leaf',
    to = set('ready', 'scheduled', 'pending'),
    effect = function() return 'ready' end,
  },
  -- It has got past the holds before a limit's, and is asked about that again.
  admit = {
    from = set('pending', 'ready'),
    by = 'engine',
    on = 'leaf',
    to = set('ready', 'pending'),
    effect = function() return 'ready' end,
  },
  withdraw = { from = states.is_offered, by = 'engine', on = 'leaf', to = set('pending') },
  come_due = { from = set('scheduled'), by = 'anyone', on = 'leaf', to = set('ready') },
  postpone = {
    from = set('ready'),
    by = 'engine',
    on = 'leaf',
    to = set('scheduled'),
    effect = function(_, _, due) return 'scheduled', due end,
  },

  -- Attempts

  start = {
    from = set('ready'),
    by = 'taker',
    on = 'leaf',
    to = set('running'),
    goal = 'running',
    verb = 'start',
    effect = function(task, actor, token) attempts.open(task, actor.name, token, actor.directory or '') end,
  },
  -- An agent takes up its lapsed claim again.
  resume = {
    from = set(),
    from_lapsed = set('ready'),
    by = 'claimant',
    on = 'leaf',
    to = set('running'),
    goal = 'running',
    effect = function(task, actor)
      attempts.adopt(task, actor)
      task.started = call.now
    end,
  },
  succeed = {
    from = set('running', 'ready'),
    from_lapsed = AFTER_A_LAPSE,
    by = 'claimant',
    on = 'leaf',
    to = set('completed', 'verifying', 'running'), -- the last while it is checked
    goal = 'completed',
    verb = 'be completed',
    effect = succeed,
  },
  fail = {
    from = set('running', 'ready'),
    from_lapsed = AFTER_A_LAPSE,
    by = 'claimant',
    on = 'leaf',
    to = set('failed', 'scheduled'),
    goal = 'failed',
    verb = 'fail',
    effect = fail,
  },
  lose = { from = set('running'), by = 'engine', on = 'leaf', to = set('ready', 'failed'), effect = lose },
  release = {
    from = set('running'),
    by = 'claimant',
    on = 'leaf',
    to = set('ready', 'failed'),
    goal = 'pending',
    effect = release,
  },

  -- Signals

  receive = {
    from = set('pending'),
    by = 'engine',
    on = 'leaf',
    to = set('completed', 'verifying'),
    effect = function(task, _, signal) return succeed(task, { role = 'engine', name = signal.by }, signal.payload) end,
  },
  expire = {
    from = set('pending'),
    by = 'engine',
    on = 'leaf',
    to = set('failed'),
    effect = function(task, _, problem) attempts.set_error(task, problem) end,
  },

  -- Checks and verdicts

  judge_by_check = {
    from = set('running'),
    by = 'engine',
    to = set('completed', 'verifying', 'ready', 'failed', 'running'),
    effect = judge_by_check,
  },
  verify = {
    from = set('verifying'),
    by = 'anyone',
    to = set('completed'),
    effect = function(task) task.extra.verdict = 'verified' end,
  },
  reject = { from = set('verifying'), by = 'anyone', to = set('failed', 'ready'), effect = reject },
  -- Its method has gone, so it needs no verdict.
  waive = { from = set('verifying'), by = 'anyone', to = set('completed') },
  -- Its method has changed or its verdict was taken back, so it needs another.
  doubt = {
    from = set('completed'),
    by = 'anyone',
    to = set('verifying'),
    effect = function(task) attempts.archive(task) end,
  },

  -- Stopping, and going back

  cancel = {
    from = set('pending', 'scheduled', 'ready', 'running', 'verifying'),
    by = 'anyone',
    on = 'leaf',
    to = set('cancelled'),
    goal = 'cancelled',
    effect = function(task) attempts.revoke(task, 'cancelled') end,
  },
  skip = {
    from = set('pending', 'scheduled', 'ready', 'running', 'verifying', 'failed', 'cancelled'),
    by = 'anyone',
    on = 'leaf',
    to = set('skipped'),
    goal = 'skipped',
    effect = skip,
  },
  retry = {
    from = states.has_ended,
    by = 'anyone',
    on = 'leaf',
    to = set('pending'),
    goal = 'pending',
    effect = function(task) attempts.clear(task) end,
  },
  reset = { from = STORED, by = 'anyone', to = set('pending'), effect = reset },

  -- Containers

  settle = { from = STORED, by = 'engine', on = 'container', to = STORED, effect = child_standings.state_of },
  -- It has lost its last child, and is work again.
  empty = {
    from = set('pending', 'scheduled', 'ready', 'running', 'verifying', 'failed'),
    by = 'engine',
    on = 'leaf',
    to = set('pending'),
    effect = function(task)
      if task.extra.verdict then container_counts.drop_verdict(task) end
    end,
  },

  -- Coming and going

  restore = {
    from = set('pending'),
    by = 'engine',
    to = STORED,
    effect = function(_, _, past) return past.state, past.due end,
  },
  delete = {
    from = STORED,
    by = 'engine',
    to = set('deleted'),
    effect = function(task)
      if task.state == 'running' and task.handler ~= '' and task.token ~= '' then stopping.begin(task) end
      task.token = ''
    end,
  },
}

return events
