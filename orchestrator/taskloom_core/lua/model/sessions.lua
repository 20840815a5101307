-- Workers' sessions. A session is the life of one process that runs handlers, and its one lease covers every task that
-- it holds, so renewing costs the same at any concurrency.
--
-- The hash `sessions` has "TURN SECOND SAMPLED| 12 15": the session's last exchange; how many finished tickets it has
-- shown to RQ in that second; and the tasks that it has claimed. A task's own token says whether it is still held, so
-- that list may name more, and each heartbeat tidies it.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local direct = require('runtime.direct')
local event_stream = require('runtime.event_stream')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local keys = require('runtime.keys')
local layout = require('rq.layout')
local numbers = require('runtime.numbers')
local records = require('model.records')
local stopping = require('model.stopping')
local tickets = require('rq.tickets')
local writes = require('runtime.writes')

local sessions = { LEASE = 10000, NEW = '0 0 0|' }

local ENDED_A_STEP = 100

---@param token string a worker's, which is SESSION.TASK.SERIAL.TURN
---@return string session
function sessions.of_token(token) return string.match(token, '^[^.]*') end

---The session in which a task that needs a process of its own runs.
---@param session string the one that claimed it
---@param id string
---@param turn string
---@return string
function sessions.name_alone(session, id, turn) return session .. '-' .. id .. '-' .. turn end

---@param session string
function sessions.extend_lease(session)
  writes.queue('ZADD', keys.named.leases, numbers.text(call.now + sessions.LEASE), session)
end

---Starts a session that holds just one task, as if it had claimed that on its first turn.
---@param session string
---@param id string
function sessions.begin_alone(session, id)
  hashes.set('sessions', session, '1 0 0| ' .. id)
  sessions.extend_lease(session)
end

---@param session string
---@return Task[] held
---@return Task[] last_turn those that it claimed on its last turn, for itself or to run alone
function sessions.held(session)
  local turn, listed = string.match(hashes.get('sessions', session) or sessions.NEW, '^(%d+)[^|]*(.*)')
  local ids, held, last_turn, seen = id_lists.split(listed), {}, {}, {}
  hashes.preload('tasks', ids)
  for _, id in ipairs(ids) do
    local task = not seen[id] and records.find(id)
    seen[id] = true
    if task and tickets.IS_RUNNING[task.ticket] then
      local holder = sessions.of_token(task.token)
      if holder == session then held[#held + 1] = task end
      if
        holder == session and string.match(task.token, '%d+$') == turn
        or holder == sessions.name_alone(session, id, turn)
      then
        last_turn[#last_turn + 1] = task
      end
    end
  end
  return held, last_turn
end

---@alias DeclaredLimit {handlers?: string[], by?: string, concurrency?: integer, per_minute?: integer}

---@param limit table
---@param declared DeclaredLimit
local function tighten(limit, declared)
  for _, name in ipairs({ 'concurrency', 'per_minute' }) do
    limit[name] = declared[name] and math.min(declared[name], limit[name] or declared[name]) or limit[name]
  end
end

---@param by_session table<string, table<string, DeclaredLimit>>
---@return table<string, Limit> # by handler
local function merge_limits(by_session)
  local merged, shared, handlers_of = {}, {}, {}
  for _, limits in pairs(by_session) do
    for name, declared in pairs(limits) do
      local into = declared.handlers and shared or merged
      into[name] = into[name] or { name = declared.handlers and name }
      into[name].by, handlers_of[name] = into[name].by or declared.by, handlers_of[name] or {}
      tighten(into[name], declared)
      for _, handler in ipairs(declared.handlers or {}) do
        handlers_of[name][handler] = true
      end
    end
  end
  for name, limit in pairs(shared) do
    for handler in pairs(handlers_of[name]) do
      merged[handler] = merged[handler] or {}
      merged[handler].shared = merged[handler].shared or {}
      table.insert(merged[handler].shared, limit)
      -- Those by a param come first, so that no one value fills the line for a limit that all share.
      table.sort(
        merged[handler].shared,
        function(a, b) return (a.by and 'a' or 'b') .. a.name < (b.by and 'a' or 'b') .. b.name end
      )
    end
  end
  return merged
end

---A limit is the strictest that any live session declares.
---@param session string
---@param declared? table<string, DeclaredLimit>
function sessions.declare_limits(session, declared)
  local by_session = cjson.decode(hashes.get('meta', 'declared_limits') or '{}')
  if not by_session[session] and not declared then return end
  by_session[session] = declared
  local merged = merge_limits(by_session)
  hashes.set('meta', 'declared_limits', next(by_session) ~= nil and cjson.encode(by_session))
  hashes.set('meta', 'limits', next(merged) ~= nil and cjson.encode(merged))
end

---A stock worker answers RQ's stop-job command by killing the process, which can then report nothing.
---@param task Task
---@return boolean
function sessions.was_stopped_by_rq(task)
  return task.ticket == 'stock' and layout.status(layout.job_id(task.id, task.serial)) == 'stopped'
end

---@param ids string[]
---@param loss {problem: string, was_shared?: boolean} With no problem, they were only interrupted.
function sessions.end_attempts(ids, loss)
  for _, id in ipairs(ids) do
    local task = records.get(id)
    if sessions.was_stopped_by_rq(task) then
      gate.apply(task, 'fail', gate.ENGINE, { error = "Stopped by RQ's stop-job command.", retry = false })
    elseif loss.problem == '' then
      gate.apply(task, 'release', gate.ENGINE, 'interrupted')
    else
      gate.apply(task, 'lose', gate.ENGINE, loss)
    end
  end
end

---@param session string
---@param loss {problem: string, was_shared?: boolean}
function sessions.finish(session, loss)
  local ids = {}
  for i, task in ipairs((sessions.held(session))) do
    ids[i] = task.id
  end
  for first = 1, #ids, ENDED_A_STEP do
    continuations.push(sessions.end_attempts, { unpack(ids, first, math.min(#ids, first + ENDED_A_STEP - 1)) }, loss)
  end
  hashes.set('sessions', session, false)
  writes.batch('ZREM', keys.named.leases, session)
  stopping.end_session(session)
  sessions.declare_limits(session, nil)
  event_stream.announce('workers')
end

---Ends sessions whose lease has lapsed, unless an outage has just ended.
---@param resumed integer when the last outage ended
---@return boolean may_be_more
function sessions.reap(resumed)
  if resumed + sessions.LEASE > call.now then return false end
  local lapsed = direct.call('ZRANGEBYSCORE', keys.named.leases, '-inf', call.clock, 'LIMIT', 0, 10)
  for _, session in ipairs(lapsed) do
    sessions.finish(session, { problem = 'Its worker stopped renewing its lease.' })
  end
  return #lapsed == 10
end

return sessions
