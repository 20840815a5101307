-- Handlers: who offers them, and what waits for them.
local budget = require('runtime.budget')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local layout = require('rq.layout')
local queue_counts = require('rq.queue_counts')
local tickets = require('rq.tickets')

local handlers = { reads = {} }

local LOOKED_AT = 20 -- tickets at the head of a queue, of which some may be stale

---How many live workers may run a handler for a checkout.
---@param handler string
---@param checkout? string
---@param most integer
---@param is_aside? boolean No stock worker sees a ticket that has been set aside.
---@return integer
function handlers.workers_for(handler, checkout, most, is_aside)
  ---@param worker string|false
  ---@return boolean
  local function may_run(worker)
    if not worker then return not is_aside end
    return checkouts.allows(checkout, handler, worker ~= '' and worker)
  end
  return layout.listeners(layout.queue(handler, 2), most, checkout and may_run or nil)
end

---In: names, most_workers (to count), checkout. Out: for as many as the budget allows, its description, the live
---workers that may run it for the caller's checkout, and its load.
function handlers.reads.handlers(args)
  local found, checkout = {}, checkouts.suppose(args.checkout)
  for i, name in ipairs(args.names) do
    if i > 1 and budget.is_spent(1000) then break end
    local waiting = 0
    for _, route in ipairs(queue_counts.routes(name)) do
      waiting = waiting + queue_counts.waiting(route)
    end
    local description = checkout and hashes.get('handlers', checkouts.qualify(name, checkout))
      or hashes.get('handlers', name)
    found[i] = {
      name = name,
      description = description or nil,
      limit = call.limits[name],
      waiting = waiting,
      running = queue_counts.running(name),
      workers = handlers.workers_for(name, checkout, args.most_workers),
    }
  end
  return found
end

---@param route string
---@param priority integer
---@return integer milliseconds
local function longest_wait(route, priority)
  for _, job in ipairs(direct.call('LRANGE', layout.queue_key(layout.queue(route, priority)), 0, LOOKED_AT - 1)) do
    local task = tickets.task(job)
    if task and task.ticket == 'queued' then return call.now - task.changed end
  end
  return 0
end

---In: handlers. Out: {handler, priority, waiting, longest wait} for each of their queues.
function handlers.reads.queues(args)
  local queues = {}
  for _, handler in ipairs(args.handlers) do
    for priority = 1, 3 do
      local waiting, waited = 0, 0
      for _, route in ipairs(queue_counts.routes(handler)) do
        local count = queue_counts.of(route)[priority]
        if count > 0 then
          waiting, waited = waiting + count, math.max(waited, longest_wait(route, priority))
        end
      end
      queues[#queues + 1] = { handler, priority, waiting, waited }
    end
  end
  return queues
end

return handlers
