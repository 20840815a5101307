-- Holds a task until its dependencies, and those of its containers, have released it. fates.lua says when that is.
local blockers = require('model.blockers')
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local followers = require('model.followers')
local gate = require('model.gate')
local id_lists = require('runtime.id_lists')
local records = require('model.records')
local states = require('model.states')
local walks = require('model.walks')

local dependencies = {}

---@param task Task
---@param dependency Task
function dependencies.link(task, dependency)
  id_lists.append('dependencies', task.id, dependency.id)
  id_lists.append('dependents', dependency.id, task.id)
  if dependency.root ~= task.root then task.extra.outside = true end
end

---@param child Task
---@param change integer[] to its `waits` and `dead`
function dependencies.shift_child(child, change) dependencies.shift(child, change[1], change[2]) end

---@param task Task
---@param was_blocked boolean
local function hold_or_offer(task, was_blocked)
  if task.waits == 0 then
    if gate.offer(task) and was_blocked then continuations.report('unblocked', task.id) end
  elseif not was_blocked then
    followers.tell(task, 'block', task.state, gate.ENGINE)
    if task.counts or task.state == 'running' then return end
    task.token = '' -- a late result would be for work that is now blocked
    if states.is_offered[task.state] or task.extra.held_by then gate.reconsider(task) end
  end
end

---Changes the number of things that a task waits for, which may hold or release it and its children.
---@param task Task
---@param change integer
---@param dead_change? integer to the number of those that will never be over by themselves
function dependencies.shift(task, change, dead_change)
  local waits = task.waits
  if not task.touched or task.counts then records.touch(task) end
  local stays_blocked = waits > 0 and waits + change > 0 and not call.tracks_fates
  if not dead_change and (stays_blocked or not next(task.extra) and task.state == 'pending') then -- the plain path
    task.waits = waits + change
    if waits > 0 and task.waits == 0 and gate.offer(task) then continuations.report('unblocked', task.id) end
    return
  end
  local blocked, dead = fates.inherited(task)
  task.waits = waits + change
  if dead_change and dead_change ~= 0 then fates.add(task, 'dead', dead_change) end
  local now_blocked, now_dead = fates.inherited(task)
  if task.counts and (now_blocked ~= blocked or now_dead ~= dead) then
    walks.each('children', task.id, dependencies.shift_child, { now_blocked - blocked, now_dead - dead })
    container_counts.recount(task)
  end
  if now_blocked ~= blocked then
    hold_or_offer(task, blocked == 1)
  elseif blocked == 0 then
    followers.tell(task, 'unblock', task.state, gate.ENGINE)
  end
  gate.follow_fate(task)
end

---Counts a dependency in or out.
---@param task Task
---@param fate Fate
---@param sign 1|-1
function dependencies.count(task, fate, sign) dependencies.shift(task, fates.count_dependency(task, fate, sign)) end

---@param dependent Task
---@param change Fate[] the one that a dependency had, and the one that it has
function dependencies.recount(dependent, change)
  local fewer_waits, fewer_dead = fates.count_dependency(dependent, change[1], -1)
  local waits, dead = fates.count_dependency(dependent, change[2], 1)
  dependencies.shift(dependent, waits + fewer_waits, dead + fewer_dead)
end

---@type Hold
dependencies.hold = {
  name = 'dependencies',
  rank = 0,
  place = function(task) return task.waits > 0 and 'pending' or nil end,
  explain = blockers.explain,
  on_fate = function(task, before, fate, actor)
    if before ~= 'open' or fate ~= 'done' then
      walks.each('dependents', task.id, dependencies.recount, { before, fate })
      return
    end
    -- One edit can complete a task and reopen it, and its dependents must not be offered in between.
    local each = actor.role == 'worker' and walks.each_promptly or walks.each
    each('dependents', task.id, dependencies.shift, -1)
  end,
}

return dependencies
