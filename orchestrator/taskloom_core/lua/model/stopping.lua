-- Attempts that have been revoked, while their handlers may still be running. Until one has stopped, workers start
-- neither its task nor those that follow it, and it counts towards its limits.
--
-- The set `stopping:SESSION` has a session's tokens, and the hash `stopping_attempts` describes each. The field
-- `stopping` of `meta` spares claims from reading that while it is empty.
local call = require('runtime.call')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local keys = require('runtime.keys')
local records = require('model.records')
local states = require('model.states')
local writes = require('runtime.writes')

local stopping = { WAIT = 300 }

local NONE, MOST_VISITS = {}, 1000

---@class Stopping
---@field uses table<string, integer> how many there are of each handler, and of each allowance
---@field followers table<string, true> the tasks that follow them, with all that is in those
---@field visits integer

---@type Stopping?, table<string, true>?, boolean?
local known, acknowledged, has_begun_one

function stopping.open()
  known, acknowledged, has_begun_one = nil, nil, nil
end

---@param token string or just its session
---@return string
function stopping.key(token) return keys.of('stopping', string.match(token, '^[^.]+')) end

---@param task Task one that a worker is running
function stopping.begin(task)
  local uses = { task.handler, unpack(task.extra.permits or NONE) }
  task.extra.stopping, has_begun_one = task.token, true
  writes.batch('SADD', stopping.key(task.token), task.token)
  hashes.set('stopping_attempts', task.token, cjson.encode({ id = task.id, uses = uses }))
  hashes.set('meta', 'stopping', '1')
end

---@param token string
local function forget(token)
  acknowledged = acknowledged or {}
  acknowledged[token] = true
  hashes.set('stopping_attempts', token, false)
end

---Its handler has stopped.
---@param task Task|false
---@param token string one that has been revoked, or spent
function stopping.acknowledge(task, token)
  if task and task.extra.stopping == token then
    task.extra.stopping = nil
    records.touch(task)
  end
  writes.batch('SREM', stopping.key(token), token)
  forget(token)
end

---@param session string
function stopping.end_session(session)
  for _, token in ipairs(call.has_stopping and direct.call('SMEMBERS', stopping.key(session)) or NONE) do
    forget(token)
  end
  writes.queue('DEL', stopping.key(session))
end

---Notes the dependents of a task and of its containers, and of those among them that will never run.
---@param task Task
---@param found Stopping
local function note_followers(task, found)
  local waiting = { task }
  while waiting[1] do
    local ended = table.remove(waiting)
    if states.has_ended[ended.state] or ended.extra.fate then
      waiting[#waiting + 1] = records.parent(ended) or nil
      local page, has_more = id_lists.page('dependents', ended.id, 1)
      if has_more or found.visits > MOST_VISITS then -- too many to tell apart, so their whole group waits
        found.followers[ended.root] = true
        return
      end
      for _, id in ipairs(id_lists.split(page)) do
        if not found.followers[id] then
          found.followers[id], found.visits, waiting[#waiting + 1] = true, found.visits + 1, records.find(id) or nil
        end
      end
    end
  end
end

---@return Stopping
local function survey()
  if known then return known end
  local found, stored = { uses = {}, followers = {}, visits = 0 }, direct.call('HGETALL', keys.named.stopping_attempts)
  if not (stored[1] or has_begun_one) then hashes.set('meta', 'stopping', false) end
  for i = 1, #stored, 2 do
    if not (acknowledged and acknowledged[stored[i]]) then
      local attempt = cjson.decode(stored[i + 1])
      for _, name in ipairs(attempt.uses) do
        found.uses[name] = (found.uses[name] or 0) + 1
      end
      local task = records.find(attempt.id)
      if task then note_followers(task, found) end
    end
  end
  known = found
  return found
end

---@param name string a handler, or an allowance of a limit
---@return integer
function stopping.count(name) return call.has_stopping and survey().uses[name] or 0 end

---Whether the task's own last attempt, or that of a task which it follows, may still be running.
---@param task Task
---@return boolean
function stopping.keeps_back(task)
  local token = task.extra.stopping
  if token and direct.call('SISMEMBER', stopping.key(token), token) == 0 then task.extra.stopping = nil end
  if task.extra.stopping then return true end
  ---@type table<string, true>, Task|false
  local followers, within = call.has_stopping and survey().followers or NONE, task
  while within and next(followers) do
    if followers[within.id] then return true end
    within = records.parent(within)
  end
  return false
end

return stopping
