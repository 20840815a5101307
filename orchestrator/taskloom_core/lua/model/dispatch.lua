-- Chooses which tasks a worker gets: by priority, fairly between handlers, and within the limits.
local attempts = require('model.attempts')
local budget = require('runtime.budget')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local layout = require('rq.layout')
local limit = require('model.holds.limit')
local queue_counts = require('rq.queue_counts')
local numbers = require('runtime.numbers')
local rate_limits = require('model.rate_limits')
local records = require('model.records')
local cancel_and_retry = require('model.cancel_and_retry')
local sessions = require('model.sessions')
local stopping = require('model.stopping')
local tickets = require('rq.tickets')

---@class Offer Who a worker is and what it can run, which seldom changes.
---@field session string
---@field worker string
---@field handlers string[]
---@field checkout string|false
---@field directory string|false the id of the one in which its handlers run
---@field directories table<string, string>|false that of each handler, if they differ
---@field alone table<string, true>|false the handlers that need a process of their own; false if it can give none one
---@field reporter Actor the worker as it reports, with the token of its latest report
---@field taker Actor and as it claims, with none

local dispatch = { POSTPONED = 1000 }

local NONE = {}
local MOST_BYTES = 2000000 -- of params in one reply
local digits, min = numbers.digits, math.min

---The routes that a worker may take from. Those that are set aside are older, so they come first.
---@param handlers string[]
---@param checkout? string|false
---@return string[] routes
---@return table<string, string> handler_of_aside
function dispatch.routes(handlers, checkout)
  if not call.aside then return handlers, NONE end
  local routes, handler_of, is_offered = {}, {}, {}
  for _, handler in ipairs(handlers) do
    is_offered[handler] = true
  end
  for _, aside in ipairs(queue_counts.aside()) do
    if is_offered[aside.handler] and checkouts.allows(aside.checkout, aside.handler, checkout) then
      routes[#routes + 1], handler_of[aside.route] = aside.route, aside.handler
    end
  end
  for _, handler in ipairs(handlers) do
    routes[#routes + 1] = handler
  end
  return routes, handler_of
end

---@param task Task
---@param claiming Claiming
function dispatch.start(task, claiming)
  local offer, actor, claimed, turn = claiming.offer, claiming.actor, claiming.claimed, claiming.turn
  local session, handler, alone = offer.session, task.handler, offer.alone
  if alone and (task.extra.alone or alone[handler]) then
    session, turn = sessions.name_alone(session, task.id, turn), '1'
    sessions.begin_alone(session, task.id)
  end
  actor.directory = offer.directory or offer.directories and offer.directories[handler] or ''
  -- The token has the turn, since a failover can make the same ticket be claimed twice.
  gate.apply(task, 'start', actor, session .. '.' .. task.id .. '.' .. digits[task.serial] .. '.' .. turn)
  claimed[#claimed + 1] = task
  if call.limits[handler] and call.limits[handler].per_minute then rate_limits.count_start(task, handler) end
end

---@param task Task
---@return boolean
local function is_on_last_life(task) return task.extra.losses == attempts.MOST_LOSSES - 1 end

---A task that takes its whole worker down loses every task in it. Keeping those on their last life apart means that
---only the one that is to blame runs out of lives.
---@param task Task
---@param session string
---@param claimed Task[]
---@return boolean
local function would_endanger(task, session, claimed)
  if not is_on_last_life(task) or task.extra.alone then return false end
  for _, some in ipairs({ claimed, (sessions.held(session)) }) do
    for _, other in ipairs(some) do
      if is_on_last_life(other) then return true end
    end
  end
  return false
end

---Deals with a task from a queue that this worker must not start.
---@param task Task
---@param offer Offer
---@param claimed Task[]
---@return boolean is_passed_over
local function pass_over(task, offer, claimed)
  local owner = checkouts.of(task)
  if task.ticket == 'failed' then
    cancel_and_retry.requeue(task)
  elseif owner and owner ~= offer.checkout and not checkouts.allows(owner, task.handler, offer.checkout) then
    tickets.set(task, 'queued', owner)
    records.touch(task)
  elseif (call.has_stopping or task.extra.stopping) and stopping.keeps_back(task) then
    gate.apply(task, 'postpone', gate.ENGINE, call.now + stopping.WAIT)
  elseif task.extra.losses and would_endanger(task, offer.session, claimed) then
    gate.apply(task, 'postpone', gate.ENGINE, call.now + dispatch.POSTPONED)
  else
    return call.limits[task.handler] ~= nil and limit.keeps_back(task)
  end
  return true
end

---Shares out free slots, each to the route whose handler has the fewest running, so that a slow one can't fill them all.
---@param routes string[]
---@param handler_of table<string, string>
---@param priority integer
---@param free integer
---@param allowed table<string, number>
---@return table<string, integer> shares
local function share(routes, handler_of, priority, free, allowed)
  local shares, room, running = {}, {}, {}
  for _, route in ipairs(routes) do
    local handler = handler_of[route] or route
    shares[route], room[handler], running[handler] = 0, allowed[handler], queue_counts.running(handler)
  end
  for _ = 1, free do
    local best, best_handler
    for _, route in ipairs(routes) do
      local handler = handler_of[route] or route
      local has_room = room[handler] > 0 and shares[route] < queue_counts.of(route)[priority]
      if has_room and (not best or running[handler] < running[best_handler]) then
        best, best_handler = route, handler
      end
    end
    if not best then break end
    shares[best], room[best_handler], running[best_handler] =
      shares[best] + 1, room[best_handler] - 1, running[best_handler] + 1
  end
  return shares
end

---@class Claiming
---@field offer Offer
---@field actor Actor
---@field number integer that of the session's turn
---@field turn string the same, as text
---@field free integer how many tasks the worker has room for
---@field claimed Task[]
---@field bytes integer of their params
---@field again? integer how soon it is worth asking again without being told
---@field is_full? boolean The call has done enough.

---@param claiming Claiming
---@param route string
---@param priority integer
---@param wanted number
---@return integer started
local function take(claiming, route, priority, wanted)
  local offer, claimed, has_more = claiming.offer, claiming.claimed, true
  local before = #claimed
  while has_more and #claimed - before < wanted do
    local first = #claimed + 1
    if claiming.bytes > MOST_BYTES or budget.spent > 2 * budget.limit + 1000 then
      claiming.again, claiming.is_full = 0, true
      break
    end
    -- A few first, so that tasks with large params don't come by the hundred.
    local batch = first == 1 and 4 or math.ceil(MOST_BYTES / 4 / (claiming.bytes / #claimed + 1))
    local left, tasks = wanted - #claimed + before, nil
    tasks, has_more = tickets.pop(route, priority, left < batch and left or batch)
    for i = 1, #tasks do
      if pass_over(tasks[i], offer, claimed) then
        claiming.again = 0
      else
        dispatch.start(tasks[i], claiming)
      end
    end
    if #claimed > first then
      local ids = {}
      for i = first, #claimed do
        ids[i - first + 1] = claimed[i].id
      end
      hashes.preload('params', ids)
    end
    for i = first, #claimed do
      claiming.bytes = claiming.bytes + #(hashes.get('params', claimed[i].id) or '')
    end
  end
  return #claimed - before
end

---Notes whether a route has tickets, and how many of them its handler's limits allow.
---@param claiming Claiming
---@param route string
---@param handler string
---@return number? allowed if any wait
local function survey(claiming, route, handler)
  local load = queue_counts.if_any(route)
  local waiting = load and load[1] + load[2] + load[3] or 0
  if waiting == 0 then return nil end
  local allowed, wait = rate_limits.allowance(handler)
  if wait and waiting > allowed then claiming.again = min(wait, claiming.again or wait) end
  return allowed
end

---Takes from one route, by priority.
---@param claiming Claiming
---@param route string
---@param allowed number
local function take_in_order(claiming, route, allowed)
  local load, free = queue_counts.of(route), claiming.free
  free = allowed < free and allowed or free
  for priority = 1, 3 do
    local waiting = load[priority]
    if waiting > 0 and free > 0 then
      free = free - take(claiming, route, priority, waiting < free and waiting or free)
      if claiming.is_full then return end
    end
  end
end

---Takes from several routes: by priority, and then in fair shares.
---@param claiming Claiming
---@param routes string[]
---@param handler_of table<string, string>
---@param allowed table<string, number>
local function take_fairly(claiming, routes, handler_of, allowed)
  for priority = 1, 3 do
    local shares = share(routes, handler_of, priority, claiming.free - #claiming.claimed, allowed)
    for _, route in ipairs(routes) do
      local handler = handler_of[route] or route
      if shares[route] > 0 then allowed[handler] = allowed[handler] - take(claiming, route, priority, shares[route]) end
      if claiming.is_full then return end
    end
    if #claiming.claimed == claiming.free then return end
  end
end

---Starts up to `claiming.free` tasks.
---@param claiming Claiming
function dispatch.claim(claiming)
  local offer = claiming.offer
  local offered, handler_of = dispatch.routes(offer.handlers, offer.checkout)
  local count, set_aside = #offer.handlers, #offered - #offer.handlers
  -- Mostly just one route has tickets, which needs no lists.
  local first, first_allowed, routes, allowed = nil, 0, nil, NONE
  if offered[2] then hashes.preload('load', offered) end
  for i = 1, #offered do
    local route = offered[i <= set_aside and i or set_aside + (i + claiming.number) % count + 1] -- ties go to each in turn
    local handler = handler_of[route] or route
    local most = survey(claiming, route, handler)
    if most and first then
      if not routes then
        routes, allowed = { first }, { [handler_of[first] or first] = first_allowed }
      end
      routes[#routes + 1], allowed[handler] = route, most
    elseif most then
      first, first_allowed = route, most
    end
  end
  if not first or layout.is_suspended() then return end
  if routes then
    take_fairly(claiming, routes, handler_of, allowed)
  else
    take_in_order(claiming, first, first_allowed)
  end
end

return dispatch
