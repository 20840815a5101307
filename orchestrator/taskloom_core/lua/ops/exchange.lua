-- A worker's one call: record every finished slot, and claim for every free one.
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local direct = require('runtime.direct')
local dispatch = require('model.dispatch')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local layout = require('rq.layout')
local limit = require('model.holds.limit')
local numbers = require('runtime.numbers')
local rate_limits = require('model.rate_limits')
local records = require('model.records')
local cancel_and_retry = require('model.cancel_and_retry')
local sessions = require('model.sessions')
local stopping = require('model.stopping')
local tickets = require('rq.tickets')

local exchange = { operations = {} }

local NONE, SAMPLED_A_SECOND = {}, layout.KEPT.finished
local MOST_OFFERS = 200
local digits, find, apply = numbers.digits, records.find, gate.apply

---@type table<string, Offer>, integer by their JSON
local offers, offer_count = {}, 0

---@param text string
---@return Offer
local function decode_offer(text)
  if offers[text] then return offers[text] end
  if offer_count == MOST_OFFERS then
    offers, offer_count = {}, 0
  end
  local offer = cjson.decode(text)
  offer.reporter, offer.taker = { role = 'worker', name = offer.worker }, { role = 'worker', name = offer.worker }
  offers[text], offer_count = offer, offer_count + 1
  return offer
end

---@param done any[][]
---@param actor Actor
---@param samples integer how many more finished tickets RQ may be shown
---@return table<string, ''> ended by id
---@return integer samples
local function record(done, actor, samples)
  local ended = {}
  if done[2] then
    local ids = {}
    for i = 1, #done do
      ids[i] = done[i][1]
    end
    hashes.preload('tasks', ids)
    hashes.preload('dependents', ids)
  end
  for i = 1, #done do
    local report = done[i]
    local task, token, outcome = find(report[1]), report[2], report[3]
    if not task or task.token ~= token or outcome == 'interrupted' and task.state ~= 'running' then
      stopping.acknowledge(task, token)
    else
      task.reported, actor.token, ended[report[1]] = true, token, ''
      if task.extra.questions and outcome ~= 'interrupted' and task.state == 'running' then
        apply(task, 'release', actor, 'released') -- it runs again with the answer
      elseif outcome == 'completed' then
        if samples > 0 then
          task.is_sampled, samples = true, samples - 1
        end
        apply(task, 'succeed', actor, report[4] ~= 'null' and report[4] or nil)
      elseif outcome == 'skipped' then
        apply(task, 'skip', actor, { reason = report[4] })
      elseif outcome == 'failed' then
        apply(
          task,
          'fail',
          actor,
          { error = report[4], traceback = report[5] or nil, retry = report[6], allowed = report[7] or nil }
        )
      else
        apply(task, 'release', actor, outcome)
      end
    end
  end
  return ended, samples
end

---@type Phase
local function finish(args)
  local offer = decode_offer(args.offer)
  local stored = hashes.peek('sessions', offer.session)
  local turn, second, sampled, held = string.match(stored or sessions.NEW, '^(%d+) (%d+) (%d+)|(.*)')
  if args.done[1] then
    local now = string.sub(call.clock, 1, -4)
    local ended, samples = record(args.done, offer.reporter, SAMPLED_A_SECOND - (second == now and sampled or 0))
    second, sampled, held = now, digits[SAMPLED_A_SECOND - samples], string.gsub(held, ' (%d+)', ended)
  end
  args.done, args.last_turn, args.rest_of_session =
    nil, stored and turn + 0, ' ' .. second .. ' ' .. sampled .. '|' .. held
end

---A stock worker has already taken the ticket off its queue, and can run no other.
---@param claiming Claiming
---@param job string
local function claim_job(claiming, job)
  local task, offer = tickets.task(job), claiming.offer
  if not task or task.ticket ~= 'queued' and task.ticket ~= 'failed' then return end
  task.is_off_queue = true
  if task.ticket == 'failed' then
    cancel_and_retry.requeue(task)
    return
  end
  local may_run, allowed, wait = false, rate_limits.allowance(task.handler)
  for _, handler in ipairs(offer.handlers) do
    may_run = may_run or handler == task.handler
  end
  may_run = may_run
    and checkouts.allows(checkouts.of(task), task.handler, offer.checkout)
    and not stopping.keeps_back(task)
  -- It can't skip a queue, so what it may not run steps aside for a while.
  if not may_run or allowed <= 0 then
    apply(task, 'postpone', gate.ENGINE, call.now + (may_run and wait or dispatch.POSTPONED))
    return
  end
  if not limit.keeps_back(task) then dispatch.start(task, claiming) end
end

---@type Phase
local function claim(args, outcome)
  local offer = decode_offer(args.offer)
  local ids, turn, last_turn = {}, args.turn + 0, args.last_turn
  outcome.claimed = ids
  if not last_turn then return end -- its lease has lapsed
  if turn <= last_turn then
    hashes.set('sessions', offer.session, numbers.text(last_turn) .. args.rest_of_session)
    for i, task in ipairs(turn == last_turn and select(2, sessions.held(offer.session)) or NONE) do
      ids[i] = task.id
    end
    return
  end
  ---@type Claiming
  local claiming = {
    offer = offer,
    actor = args.job and { role = 'worker', name = offer.worker, is_stock = true } or offer.taker,
    number = turn,
    turn = args.turn,
    free = args.free,
    claimed = {},
    bytes = 0,
  }
  if args.job then
    claim_job(claiming, args.job)
  elseif args.free > 0 then
    dispatch.claim(claiming)
  end
  for i = 1, #claiming.claimed do
    ids[i] = claiming.claimed[i].id
  end
  outcome.again = claiming.again
  hashes.set(
    'sessions',
    offer.session,
    claiming.turn
      .. args.rest_of_session
      .. (ids[1] and ' ' or '')
      .. (ids[2] and table.concat(ids, ' ') or ids[1] or '')
  )
end

---@param task Task
---@return string
local function assignment(task)
  local id, extra = task.id, task.extra
  -- stylua: ignore
  return '["t' .. id .. '","' .. task.token .. '","' .. task.handler .. '",' .. digits[task.attempts] .. ',"'
    .. digits[task.created] .. '-' .. digits[extra.resets or 0] .. (extra.round and '-' .. extra.round .. '",' or '",')
    .. (hashes.get('params', id) or '{}') .. ','
    .. (extra.timeout or 'null') .. ',' .. (extra.sources and hashes.get('sources', id) or 'null')
    .. (extra.once and ',true' or ',false') .. (extra.feedback and ',true]' or ',false]')
end

---@param outcome table
---@param args table
---@return string
local function reply(outcome, args)
  local offer = decode_offer(args.offer)
  local rows, verified = {}, ''
  for i = 1, #outcome.claimed do
    local task = find(outcome.claimed[i])
    -- If this exchange was suspended, someone may have changed the task before its caller came for the reply.
    if task and tickets.IS_RUNNING[task.ticket] and string.find(task.token, offer.session, 1, true) == 1 then
      rows[#rows + 1] = assignment(task)
    end
  end
  if args.verify then
    local tokens = {}
    for i, task in ipairs((sessions.held(offer.session))) do
      tokens[i] = task.token
    end
    verified = ',' .. cjson.encode(tokens) .. ',' .. cjson.encode(direct.call('SMEMBERS', stopping.key(offer.session)))
  end
  return '[['
    .. (rows[2] and table.concat(rows, ',') or rows[1] or '')
    .. '],'
    .. (outcome.again or 'null')
    .. verified
    .. ']'
end

---In: offer (an Offer of dispatch.lua, as JSON, which is decoded only once), turn, free, done, and optionally verify or job.
---  done    {id, token, 'completed', result}, {id, token, 'failed', error, traceback, retry, attempts allowed}
---          {id, token, 'skipped', reason} or {id, token, 'interrupted'}
---  turn    counts the session's calls, as text. A repeat claims nothing and gets the same tasks again, and 0 only reports.
---  verify  also return the tokens that the session holds, and the revoked ones that it has not reported on
---  job     claim only this ticket
---Out: [tasks, again, held, revoked], each task as [id, token, handler, attempt, epoch, params, timeout, sources, once,
---has feedback].
---@type Operation
exchange.operations.exchange = { phases = { finish, claim }, is_quiet = true, closes_each_phase = true, reply = reply }

return exchange
