-- What a worker says besides its exchanges: that it has started, is alive or has ended, and how an attempt is going.
local attempt_metrics = require('model.attempt_metrics')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local direct = require('runtime.direct')
local dispatch = require('model.dispatch')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local layout = require('rq.layout')
local queue_counts = require('rq.queue_counts')
local records = require('model.records')
local sessions = require('model.sessions')
local stopping = require('model.stopping')
local texts = require('model.texts')
local tickets = require('rq.tickets')
local writes = require('runtime.writes')

local worker_calls = { operations = {} }

local SHOWN_EXECUTIONS = 16

---In: session, handlers (name to description), limits, directories, checkout. Starts the session's lease.
---@type Operation
worker_calls.operations.enlist = {
  phases = {
    function(args)
      hashes.set('sessions', args.session, hashes.get('sessions', args.session) or sessions.NEW)
      sessions.extend_lease(args.session)
      sessions.declare_limits(args.session, args.limits)
      local checkout = checkouts.register(args.checkout)
      for _, directory in ipairs(args.directories) do
        checkouts.register_directory(directory)
      end
      for handler, description in pairs(args.handlers) do
        for _, name in ipairs({ handler, checkout and checkouts.qualify(handler, checkout) }) do
          if hashes.get('handlers', name) ~= description then hashes.set('handlers', name, description) end
        end
        writes.batch('SADD', keys.named.queues, handler)
        for priority = 1, 3 do
          layout.list_queue(layout.queue(handler, priority))
        end
      end
    end,
  },
}

---Shows RQ the tasks that are still running, and drops from the session's list those that it no longer holds.
---@param session string
---@param held Task[]
---@param last_turn Task[]
local function tidy(session, held, last_turn)
  local stored, ids = hashes.get('sessions', session), {}
  for i, task in ipairs(held) do
    ids[i] = ' ' .. task.id
    if task.ticket == 'taken' then
      tickets.set(task, 'started')
      records.touch(task)
    end
  end
  for _, task in ipairs(last_turn) do
    if sessions.of_token(task.token) ~= session then ids[#ids + 1] = ' ' .. task.id end
  end
  local tidied = stored and string.match(stored, '^[^|]*|') .. table.concat(ids)
  if tidied ~= stored then hashes.set('sessions', session, tidied) end
end

---In: session, handlers, checkout (its id), and worker if RQ is to show its jobs.
---Out: alive (false once the lease has lapsed), running, waiting, suspended, tokens (those held, as one string), and
---turn (that of the session's last whole exchange, or -1 if one may be under way).
---@type Operation
worker_calls.operations.renew = {
  is_concurrent = true,
  phases = {
    function(args, outcome)
      local session, jobs, tokens = args.session, {}, {}
      outcome.alive = direct.call('ZSCORE', keys.named.leases, session) ~= false
      if outcome.alive then sessions.extend_lease(session) end
      attempt_metrics.store_reported()
      local held, last_turn = sessions.held(session)
      for i, task in ipairs(held) do
        tokens[i], jobs[i] = task.token, i <= SHOWN_EXECUTIONS and layout.job_id(task.id, task.serial) or nil
      end
      if not call.suspended then tidy(session, held, last_turn) end
      if args.worker then layout.show_executions(args.worker, jobs, sessions.LEASE) end
      local stored = not call.suspended and hashes.get('sessions', session)
      outcome.tokens, outcome.turn = table.concat(tokens, ' '), stored and tonumber(string.match(stored, '^%d+')) or -1
      outcome.running = #held + direct.call('SCARD', stopping.key(session))
      outcome.waiting, outcome.suspended = 0, layout.is_suspended()
      hashes.preload('load', args.handlers)
      for _, route in ipairs((dispatch.routes(args.handlers, args.checkout))) do
        outcome.waiting = outcome.waiting + queue_counts.waiting(route)
      end
    end,
  },
}

---In: session, problem, was_shared. Ends the session, and with it the attempts that it holds.
---@type Operation
worker_calls.operations.retire = {
  phases = {
    function(args)
      attempt_metrics.store_reported()
      sessions.finish(args.session, { problem = args.problem, was_shared = args.was_shared })
    end,
  },
}

---In: id, token, text. Replaces what a running attempt shows as its progress or output.
---@type Operation
worker_calls.operations.progress = {
  phases = {
    function(args)
      local task = records.find(args.id)
      if task and task.token == args.token then
        hashes.set('progress', task.id, args.text)
        records.announce(task)
      end
    end,
  },
}

---In: id, token, worker, text. Adds a note for the attempt that has the token, and changes nothing else.
---@type Operation
worker_calls.operations.note = {
  phases = {
    function(args)
      local task = records.get(args.id)
      gate.require_claim(task, args.token)
      texts.add_note(task, args.worker, args.text)
    end,
  },
}

return worker_calls
