-- The one gate: every change of a task's state is `gate.apply`. It checks the event against events.lua, runs its
-- effect, asks the holds, assigns the state, and sets off what follows for tickets, dependents and containers.
-- Indexes and the event stream are derived from the record at the commit.
local budget = require('runtime.budget')
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local events = require('model.events')
local fates = require('model.fates')
local followers = require('model.followers')
local holds = require('model.holds')
local message_names = require('model.message_names')
local records = require('model.records')
local child_standings = require('model.child_standings')
local scratch = require('runtime.scratch')
local states = require('model.states')
local tickets = require('rq.tickets')

local gate = { reads = {} }

---@type Actor
local ENGINE = { role = 'engine', name = '' }
gate.ENGINE = ENGINE

local recount, touch, has_ended = container_counts.recount, records.touch, states.has_ended

local WAY_OUT = {
  running = 'Someone has already started it.',
  verifying = 'Its work is done and awaits a verdict.',
  completed = 'Reset it to do it again, with resetTaskExecution or `taskloom retry --reset`.',
  failed = 'Retry it first, or skip it.',
  cancelled = 'Retry it first, or skip it.',
  skipped = 'Retry it first.',
}

---@param task Task
local function refuse_stale(task)
  local holder = task.state == 'running' and task.holder ~= '' and ' for ' .. task.holder or ''
  call.refuse(
    'stale_claim',
    string.format(
      'The claim on %s is no longer held: the task is %s%s. Stop working on it, and claim another.',
      message_names.of(task),
      task.state,
      holder
    )
  )
end

---Refuses a token that is not the task's, and the lack of one while the task is claimed.
---@param task Task
---@param token? string
function gate.require_claim(task, token)
  if token and token ~= task.token then
    refuse_stale(task)
  elseif not token and task.token ~= '' and task.state == 'running' then
    call.refuse(
      'conflict',
      string.format(
        '%s is claimed by %s. Pass its claimToken, or cancel or reset the task to revoke the claim.',
        message_names.of(task),
        task.holder
      )
    )
  end
end

---Refuses if anything but time holds the task.
---@param task Task
---@param verb string
function gate.require_unheld(task, verb)
  local why = (task.waits > 0 or task.extra.held_by) and holds.explain(task)
  if why then call.refuse('blocked', message_names.of(task) .. " can't " .. verb .. ': ' .. why) end
end

---@param task Task
---@param goal string
function gate.refuse_move(task, goal)
  local way_out = WAY_OUT[task.state] or holds.explain(task) or ''
  call.refuse(
    'conflict',
    string.format("%s is %s, so it can't be set to %s. %s", message_names.of(task), task.state, goal, way_out)
  )
end

---@param task Task
---@param name string
---@param event Event
---@param actor Actor
local function check(task, name, event, actor)
  local by, token = event.by, actor.token
  if by == 'claimant' and actor ~= ENGINE then
    gate.require_claim(task, token)
  elseif by == 'taker' and token then
    refuse_stale(task)
  end
  assert(by ~= 'engine' or actor == ENGINE, name .. ' is for the engine')
  assert(not event.on or (event.on == 'container') == (task.counts ~= false), name .. ' is for a ' .. (event.on or ''))
  if event.from[task.state] or token and event.from_lapsed and event.from_lapsed[task.state] then return end
  if event.verb and task.state == 'pending' then gate.require_unheld(task, event.verb) end
  gate.refuse_move(task, event.goal or next(event.to) or name)
end

-- What the plain path would otherwise work out at each event.
---@type table<Event, State>
local ONLY_TARGET = {}
for _, event in pairs(events) do
  local first = next(event.to)
  ONLY_TARGET[event] = not next(event.to, first) and first or nil
end

---Tells a task's dependents and its container of its fate.
---@param task Task
---@param before Fate
---@param fate Fate
---@param actor Actor
local function tell_fate(task, before, fate, actor)
  local watchers = holds.fate_watchers
  for i = 1, #watchers do
    watchers[i](task, before, fate, actor)
  end
  if call.automation then followers.tell(task, 'fate', before, actor) end
end

---A step. Any fate but that of a plain success is told in this way, once the operation's other steps are done.
---@param id string
function gate.review_fate(id)
  local task = records.find(id)
  if not task or scratch.marked('doomed', id) then return end
  if task.counts and child_standings.state_of(task) ~= task.state then return end -- it comes here again once settled
  local before, fate, parent = fates.told(task), fates.of(task), records.parent(task)
  if fate == before then return end
  task.extra.fate, budget.spent = fate ~= 'open' and fate or nil, budget.spent + 1
  records.announce(task)
  tell_fate(task, before, fate, ENGINE)
  if parent then
    fates.count_child(parent, before, -1)
    fates.count_child(parent, fate, 1)
    recount(task)
    recount(parent)
  end
end

---Has a task's fate told, if it has changed.
---@param task Task
function gate.follow_fate(task)
  if fates.of(task) ~= fates.told(task) then continuations.later(gate.review_fate, task.id) end
end

---@param task Task one that has just completed, or ceased to be completed
---@param actor Actor
local function tell_completion(task, actor)
  local before, parent = task.extra.fate, task.state ~= 'completed' and records.parent(task)
  if task.state ~= 'completed' then
    tell_fate(task, 'done', 'open', actor)
    container_counts.revive(parent)
    return
  end
  if before then
    task.extra.fate, parent = nil, records.parent(task)
    if parent then
      fates.count_child(parent, before, -1)
      recount(parent)
    end
  end
  tell_fate(task, before or 'open', 'done', actor)
end

---@param task Task
---@param name string an event of events.lua
---@param actor Actor
---@param detail? any for the event's effect
function gate.apply(task, name, actor, detail)
  local event, from, counts = events[name], task.state, task.counts
  local by, token = event.by, actor.token
  -- The usual cases are allowed here at a glance. `check` has the whole rule, and the refusals.
  local may_send = actor == ENGINE
    or by == 'anyone'
    or by == 'claimant' and token == task.token
    or by == 'taker' and not token
  if not (may_send and event.from[from] and not counts and event.on ~= 'container') then
    check(task, name, event, actor)
  end

  local to, due
  if event.effect then
    to, due = event.effect(task, actor, detail)
  end
  to = to or ONLY_TARGET[event]
  if not event.to[to] then error(name .. ' gave a state that it does not declare') end
  if not task.touched or counts then touch(task) end
  if counts and event.on ~= 'container' and name ~= 'restore' and name ~= 'delete' then
    recount(task)
    return
  end

  local is_plain = not next(task.extra)
  if not is_plain and task.extra.held_by then holds.release(task) end
  if to == 'ready' and (not is_plain or task.waits > 0 or holds.asks_every_task or call.limits[task.handler]) then
    to, due = holds.place(task, (name == 'restore' or name == 'admit') and 'time' or nil)
    is_plain = false
  end
  task.state, task.changed, task.due = to, call.now, due or 0
  if task.handler ~= '' and not counts then tickets.follow(task, actor) end
  if not is_plain or call.automation then followers.tell(task, name, from, actor) end
  if to == 'deleted' then return end -- its deletion has already taken it out of the graph
  if to == 'completed' and is_plain then
    tell_fate(task, 'open', 'done', actor)
  elseif not is_plain or has_ended[to] or has_ended[from] then
    if (to == 'completed') ~= (from == 'completed') then tell_completion(task, actor) end
    gate.follow_fate(task)
  end
  if not counts then recount(task) end
end

---Moves a pending task on, unless something holds it.
---@param task Task
---@return boolean has_moved
function gate.offer(task)
  if task.waits > 0 then return false end
  if task.counts or task.state ~= 'pending' or task.extra.held_by then
    followers.tell(task, 'unblock', task.state, ENGINE)
    return false
  end
  gate.apply(task, 'offer', ENGINE)
  return task.state ~= 'pending'
end

---Asks the holds again about a task that has not been taken, after something that they go by has changed.
---@param task Task
function gate.reconsider(task)
  if states.is_offered[task.state] and not task.counts then gate.apply(task, 'withdraw', ENGINE) end
  if task.state ~= 'pending' or task.counts then return end
  if task.extra.held_by then holds.release(task) end
  task.due = 0
  if not gate.offer(task) then recount(task) end
end

---Brings a container's state in line with its counts.
---@param id string
function gate.settle(id)
  local task = records.find(id)
  if not task or not task.counts then return end
  task.unsettled = false
  if child_standings.state_of(task) == task.state then
    followers.tell(task, 'settle', task.state, ENGINE)
    gate.follow_fate(task)
    return
  end
  gate.apply(task, 'settle', ENGINE)
  if task.state == 'completed' then continuations.report('auto_completed', id) end
end

---Out: each event's states and senders, for the docs.
---@return table
function gate.reads.events()
  local described = {}
  for name, event in pairs(events) do
    described[name] =
      { from = event.from, from_lapsed = event.from_lapsed, by = event.by, on = event.on, to = event.to }
  end
  return described
end

return gate
