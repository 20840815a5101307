-- The one gate: every change of a task's state is `gate.apply`. It checks the event against events.lua, runs its
-- effect, asks the holds, assigns the state, and sets off what follows for tickets, dependents and containers.
-- Indexes and the event stream are derived from the record at the commit.
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local events = require('model.events')
local holds = require('model.holds')
local message_names = require('model.message_names')
local records = require('model.records')
local child_standings = require('model.child_standings')
local states = require('model.states')
local tickets = require('rq.tickets')

local gate = { reads = {} }

---@type Actor
local ENGINE = { role = 'engine', name = '' }
gate.ENGINE = ENGINE

local releases, recount, touch = states.releases_dependents, container_counts.recount, records.touch

local WAY_OUT = {
  running = 'Someone has already started it.',
  verifying = 'Its work is done and awaits a verdict.',
  completed = 'Reset it to do it again.',
  failed = 'Retry it first, or delete it.',
  cancelled = 'Retry it first.',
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

  local extra = task.extra
  if extra.held_by then holds.release(task) end
  if to == 'ready' and (task.waits > 0 or holds.asks_every_task or next(extra)) then
    to, due = holds.place(task, name == 'restore' and 'time' or nil)
  end
  task.state, task.changed, task.due = to, call.now, due or 0
  if task.handler ~= '' and not counts then tickets.follow(task, actor) end
  if to == 'deleted' then return end -- its deletion has already taken it out of the graph
  if releases[to] ~= releases[from] then
    local watchers = holds.release_watchers
    for i = 1, #watchers do
      watchers[i](task, releases[to] == true, actor)
    end
    if releases[from] then container_counts.revive(records.parent(task)) end
  end
  if not counts then recount(task) end
end

---Moves a pending task on, unless something holds it.
---@param task Task
---@return boolean has_moved
function gate.offer(task)
  if task.state ~= 'pending' or task.waits > 0 or task.counts then return false end
  gate.apply(task, 'offer', ENGINE)
  return task.state ~= 'pending'
end

---Asks the holds again about a task that has not been taken, after something that they go by has changed.
---@param task Task
function gate.reconsider(task)
  if states.is_offered[task.state] and not task.counts then gate.apply(task, 'withdraw', ENGINE) end
  if task.extra.held_by then holds.release(task) end
  gate.offer(task)
end

---Brings a container's state in line with its counts.
---@param id string
function gate.settle(id)
  local task = records.find(id)
  if not task or not task.counts then return end
  task.unsettled = false
  if child_standings.state_of(task) == task.state then return end
  gate.apply(task, 'settle', ENGINE)
  if releases[task.state] then continuations.report('auto_completed', id) end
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
