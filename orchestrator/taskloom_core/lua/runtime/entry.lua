-- The entry points. Each takes the workspace, a private space or nothing, a name, JSON arguments and, for a
-- write, a request id. It returns one letter and then JSON:
--   R  the reply
--   E  {refusal, message}; nothing was changed
--   B  a wide operation is under way: call `advance` until it ends, then make the same call again.
--      If that operation is this call's own, a receipt follows: pass it as the request id.
--   O  from `advance`: another library began the operation, so ask that one. Its name follows, if it gave one.
--      If it can't be asked, `advance` with `orphan` takes the operation over, and `abandon` drops it.
--   P  the workspace has not stored the prefix of RQ's keys: work it out, pass it to `settle`, and call again.
local main = {}

local REQUEST_LIFE = 600000

local function answer(reply)
  return 'R' .. (type(reply) == 'string' and reply or cjson.encode(reply))
end

local function conclude(name, outcome, args)
  if outcome.refusal then return 'E' .. cjson.encode(outcome) end
  local reply = steps.operations[name].reply
  return answer(reply and reply(outcome, args) or outcome)
end

local function is_refusal(problem)
  return type(problem) == 'table' and problem.refusal
end

-- A caller's own request id has a digest of its arguments after a slash.
local function split_request(request)
  local id, content = string.match(request, '^([^/]*)(.*)')
  return call.prefix .. 'request:' .. id, content
end

local function remember(request, operation)
  local key, content = split_request(request)
  call.write('SET', key, cjson.encode({ content = content, outcome = operation.outcome }), 'PX', REQUEST_LIFE)
end

-- Whoever ends a suspended operation leaves its outcome under this name, for its caller to collect.
local function new_receipt()
  local number = call.digits(tables.counter('receipts') + 1)
  tables.set('meta', 'receipts', number)
  return 'receipt:' .. call.clock .. ':' .. number
end

-- Runs the open operation as far as the budget goes. Returns its outcome if it ended.
local function proceed()
  local operation = steps.operation
  local ok, ended = pcall(steps.run)
  if not ok then
    if not is_refusal(ended) then error(ended, 0) end
    store.open()
    operation.outcome = ended
  end
  if #records.changed() > 0 then
    operation.changed = true
    clock.note()
  end
  if not ended then
    operation.receipt = operation.receipt or new_receipt()
    steps.suspend()
    store.commit()
    return nil
  end
  steps.close()
  -- A request that changed nothing can simply run again.
  if operation.request and operation.changed then remember(operation.request, operation) end
  if operation.receipt then remember(operation.receipt, operation) end
  store.commit()
  return operation.outcome
end

local function advance(args)
  if not call.suspended then return 'R{}' end
  local operation = cjson.decode(call.suspended)
  if operation.library ~= LIBRARY then
    if args.orphan ~= (operation.library or '') then return 'O' .. (operation.library or '') end
    local phases = #steps.operations[operation.name].phases
    if (operation.phases or phases) ~= phases then error('its phases have changed', 0) end
    operation.orphan = true
  end
  steps.open(operation)
  return proceed() and 'R{}' or 'B'
end

local function advance_or_refuse(args)
  local ok, reply = pcall(advance, args)
  if ok then return reply end
  call.refuse('stuck', 'An unfinished operation in workspace "' .. call.workspace
    .. '" can\'t go on (' .. tostring(type(reply) == 'table' and (reply.err or reply.message) or reply)
    .. '). Run taskloom doctor --repair.')
end

-- Drops an operation of another library, unless someone has ended it meanwhile.
local function abandon(args)
  local operation = call.suspended and cjson.decode(call.suspended)
  if operation and (operation.orphan or (operation.library or '') == args.orphan) then
    redis.call('HDEL', call.prefix .. 'meta', 'operation')
    redis.call('UNLINK', call.prefix .. 'scratch')
  end
  return 'R{}'
end

local function write(name, args, request)
  local operation = steps.operations[name]
  if call.format and not call.rq_prefix and call.space == '' then
    if name ~= 'settle' then return 'P' end
    redis.call('HSET', call.prefix .. 'meta', 'rq_prefix', args.rq_prefix)
  end
  if call.overfull then room.hold_workers() end
  if call.format == 1 and call.rq_prefix and not call.suspended then rq.rescore() end
  if not operation then
    if name == 'settle' then return 'R{}' end
    if name == 'abandon' then return abandon(args) end
    assert(name == 'advance', name)
    return advance_or_refuse(args)
  elseif operation.concurrent then
    local outcome = {}
    operation.phases[1](args, outcome)
    store.commit()
    return answer(outcome)
  elseif call.suspended then
    return 'B'
  end
  local key, content = split_request(request or '')
  local earlier = request and redis.call('GET', key)
  if earlier then
    earlier = cjson.decode(earlier)
    if earlier.content ~= content then
      call.refuse('conflict', 'That request id was already used for another call, so nothing was changed. Use a new one.')
    end
    return conclude(name, earlier.outcome, args)
  end
  steps.begin(name, args, request)
  local outcome = proceed()
  return outcome and conclude(name, outcome, args) or 'B' .. steps.operation.receipt
end

local function read(name, args)
  if call.suspended then return 'B' end
  return answer(views.reads[name](args))
end

local function entry(run)
  return function(arguments)
    local ok, reply = pcall(function()
      call.open(arguments[1], arguments[2])
      rq.open()
      store.open()
      steps.open(nil)
      return run(arguments[3], cjson.decode(arguments[4]), arguments[5])
    end)
    if (call.spent or 0) > 100 then store.open() end -- lets go of what the call had cached
    if ok then return reply end
    if is_refusal(reply) then return 'E' .. cjson.encode(reply) end
    error(reply, 0)
  end
end

main.read, main.write = entry(read), entry(write)

return main
