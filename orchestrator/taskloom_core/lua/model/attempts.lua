-- What events do to a task's attempts: their numbers, claims, errors and history. Nothing here changes a state.
local call = require('runtime.call')
local constants = require('constants')
local attempt_metrics = require('model.attempt_metrics')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local records = require('model.records')
local stopping = require('model.stopping')
local writes = require('runtime.writes')

---@alias Ending 'completed'|'failed'|'lost'|'interrupted'|'released'|'abandoned'|'cancelled'|'expanded'|'rejected'|'skipped'|'checked'

local attempts = { MOST_LOSSES = 3 }

local FIRST_BACKOFF, LONGEST_BACKOFF = 1000, 300000

---The current attempt, as the task's history has it.
---@param task Task
---@param outcome Ending
---@param ended integer
---@return table
function attempts.entry(task, outcome, ended)
  local directory = task.directory ~= '' and hashes.get('directories', task.directory) or nil
  return {
    attempt = task.attempts,
    outcome = outcome,
    by = task.holder,
    started_at = task.started,
    ended_at = ended,
    directory = directory,
  }
end

---@param task Task
---@param entry table
local function add_to_history(task, entry)
  local key = keys.of('history', task.id)
  writes.queue('RPUSH', key, cjson.encode(entry))
  writes.queue('LTRIM', key, -constants.KEPT_ATTEMPTS, -1)
  task.extra.history, task.holder, task.directory = true, '', ''
end

---A plain success stays in the record, which saves most tasks a history of their own.
---@param task Task
---@return boolean
function attempts.has_success_in_record(task) return task.state == 'completed' and task.holder ~= '' end

---Moves such a success to the history, before the record is used again.
---@param task Task
function attempts.archive(task)
  if attempts.has_success_in_record(task) then add_to_history(task, attempts.entry(task, 'completed', task.changed)) end
end

---@param task Task
---@param problem? string
function attempts.set_error(task, problem)
  if problem or task.extra.erred then hashes.set('error', task.id, problem or false) end
  task.extra.erred = problem and true or nil
end

---@param task Task
function attempts.drop_claim(task)
  local extra = task.extra
  task.token = ''
  -- Setting an absent field to nil still makes Lua grow the table, so this looks first.
  if extra.lease then
    extra.lease, extra.graced, extra.user, extra.client = nil, nil, nil, nil
  end
end

---@param task Task
---@param outcome Ending
---@param problem? string
---@param traceback? string
---@param more? {reason?: string, via?: string}
function attempts.close(task, outcome, problem, traceback, more)
  local entry = attempts.entry(task, outcome, call.now)
  entry.error, entry.traceback = problem, traceback
  entry.reason, entry.via = more and more.reason, more and more.via
  attempt_metrics.count(task, outcome)
  add_to_history(task, entry)
  if problem then attempts.set_error(task, problem) end
  attempts.drop_claim(task)
  records.touch(task)
end

---@param task Task
---@param holder string
---@param token string
---@param directory string
function attempts.open(task, holder, token, directory)
  local extra = task.extra
  if extra.numbered then
    extra.numbered = nil
  else
    task.attempts = task.attempts + 1
  end
  if extra.lapsed then extra.lapsed = nil end
  task.holder, task.started, task.token, task.directory = holder, call.now, token, directory
end

---Opens the attempt for an outcome that is reported of a task that is not running: by someone who never started it,
---or with its token, by a holder whose lease has lapsed while nobody else took the task.
---@param task Task
---@param actor Actor
function attempts.adopt(task, actor)
  local lapsed, started = actor.token and task.extra.lapsed, task.started
  if not lapsed then
    attempts.open(task, actor.name, '', '')
    return
  end
  task.extra.numbered = true
  attempts.open(task, lapsed.holder, task.token, lapsed.directory or '')
  task.started = started
end

---@param task Task
---@return integer milliseconds
function attempts.backoff(task)
  local errors = task.extra.failures - (task.extra.delays or 0)
  local jitter = 0.5 + (task.id * 7919 + call.now) % 1000 / 2000
  return math.floor(math.min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ^ (errors - 1)) * jitter)
end

---Takes a task's claim away, whoever holds it. No worker starts it again until the one that ran it has stopped.
---@param task Task
---@param outcome Ending
function attempts.revoke(task, outcome)
  if task.state == 'running' and not task.counts and task.extra.held_by ~= 'check' then
    if task.handler ~= '' and task.token ~= '' then stopping.begin(task) end
    attempts.close(task, outcome)
  end
  task.token = ''
  records.touch(task)
end

---Clears what the last attempt left, for a retry or a reset.
---@param task Task
---@param is_reset? boolean
function attempts.clear(task, is_reset)
  local extra = task.extra
  attempts.archive(task)
  extra.failures, extra.delays, extra.losses, extra.verdict, task.token = nil, nil, nil, nil, ''
  extra.by_rule, extra.checked, extra.failed_checks = nil, nil, nil
  if extra.verify then hashes.set('verdict_by', task.id, false) end
  for _, name in ipairs({ 'result', 'verdict_notes', 'progress' }) do
    hashes.set(name, task.id, false)
  end
  if is_reset or task.counts then attempts.set_error(task, nil) end
  if is_reset then
    if task.attempts > 0 then extra.resets = (extra.resets or 0) + 1 end
    if extra.feedback then hashes.set('feedback', task.id, false) end
    task.attempts, extra.numbered, extra.round, extra.feedback, extra.skipped = 0, nil, nil, nil, nil
  elseif task.attempts > 0 and not extra.numbered and not task.counts then
    task.attempts, extra.numbered = task.attempts + 1, true
  end
  records.announce(task)
end

---@param task Task
---@param term integer
---@param user string
---@param client? string
function attempts.lease(task, term, user, client)
  local extra = task.extra
  extra.lease, extra.graced, extra.user, extra.client, task.due = term, nil, user, client, call.now + term
  if extra.questions then task.due = 0 end -- it is paused until they are answered
  records.touch(task)
end

return attempts
