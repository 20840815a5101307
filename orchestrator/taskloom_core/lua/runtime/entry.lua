-- The entry points. Each takes the workspace, the name of a read or an operation, its arguments as JSON and, for an
-- operation, a request id. It returns one letter and then JSON:
--   R  the reply
--   E  {refusal, message}. Nothing was changed.
--   B  A wide operation is under way: call `advance` until it ends, then make the same call again. If that operation
--      is this call's own, a receipt follows, to pass as the request id.
--   O  From `advance`: the library whose name follows began the operation, so ask that one. If it can't be asked,
--      `advance` with `orphan` takes the operation over, and `abandon` drops it.
--   M  The workspace is in an older format: migrate it, and call again.
local budget = require('runtime.budget')
local call = require('runtime.call')
local clock_changes = require('model.clock_changes')
local commit = require('runtime.commit')
local constants = require('constants')
local container_counts = require('model.container_counts')
local continuations = require('runtime.continuations')
local followers = require('model.followers')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local keys = require('runtime.keys')
local modules = require('modules')
local records = require('model.records')
local requests = require('runtime.requests')
local tracebacks = require('runtime.tracebacks')

local entry = {}

-- A module offers operations, reads, a kind of hold and a follower of events by having these fields.
---@type table<string, Operation>, table<string, fun(args: table): any>, Hold[]
local operations, reads, kinds_of_hold = {}, {}, {}
for _, module in pairs(modules) do
  for name, operation in pairs(module.operations or {}) do
    operations[name] = operation
  end
  for name, read in pairs(module.reads or {}) do
    reads[name] = read
  end
  kinds_of_hold[#kinds_of_hold + 1] = module.hold
  if module.follower then followers.add(module.follower) end
end
continuations.learn_names(modules)
-- The gate calls these, and they send events to the gate, so neither can require the other.
holds.use(kinds_of_hold)
container_counts.use(gate.settle, holds.release)

---In: reads, as {name, args}. Out: each one's reply, all from the same moment.
function reads.several(args)
  local replies = {}
  for i, read in ipairs(args.reads) do
    replies[i] = reads[read[1]](read[2])
  end
  return replies
end

---@param reply any
---@return string
local function answer(reply) return 'R' .. (type(reply) == 'string' and reply or cjson.encode(reply)) end

---@param operation Operation
---@param outcome table
---@param args table
---@return string
local function conclude(operation, outcome, args)
  if outcome.refusal then return 'E' .. cjson.encode(outcome) end
  return answer(operation.reply and operation.reply(outcome, args) or outcome)
end

---@param operation Operation
---@param has_ended boolean
---@return boolean has_ended
local function store_progress(operation, has_ended)
  local run = continuations.run
  if records.changed()[1] then
    run.changed = true
    clock_changes.note()
  end
  if has_ended then
    continuations.close()
    -- A request that changed nothing can simply run again.
    if run.request and (run.changed or operation.is_never_repeated) then requests.remember(run.request, run.outcome) end
    if run.receipt then requests.remember(run.receipt, run.outcome) end
  else
    run.receipt = run.receipt or requests.new_receipt()
    continuations.suspend(operation.phases)
  end
  commit.write()
  return has_ended
end

---@param args table
---@return string
local function advance(args)
  ---@type Run
  local run = cjson.decode(call.suspended or '')
  if run.library ~= constants.LIBRARY and args.orphan ~= run.library then return 'O' .. run.library end
  local operation = operations[run.name]
  assert(#operation.phases == run.phases, 'its phases have changed')
  run.orphan = run.orphan or run.library ~= constants.LIBRARY
  continuations.open(run)
  local ok, result = xpcall(function() return continuations.proceed(operation) end, tracebacks.locate)
  if not ok then
    ---@cast result any
    if not result.refusal then error(result, 0) end
    commit.open()
    run.outcome = result -- for its caller, who may be someone else
  end
  return store_progress(operation, result ~= false) and 'R{}' or 'B'
end

---@param args table
---@return string
local function advance_or_refuse(args)
  local ok, reply = xpcall(function() return advance(args) end, tracebacks.locate)
  if not ok then
    ---@cast reply any
    call.refuse(
      'stuck',
      string.format(
        'An unfinished operation in workspace "%s" can\'t go on (%s). Run taskloom doctor --repair.',
        call.workspace,
        reply.located or reply.message
      )
    )
  end
  return reply
end

---Drops an operation of another library, unless someone has ended it meanwhile.
---@param args table
---@return string
local function abandon(args)
  local run = cjson.decode(call.suspended or '')
  if run.orphan or run.library == args.orphan then
    redis.call('HDEL', keys.named.meta, 'operation')
    redis.call('UNLINK', keys.named.scratch)
  end
  return 'R{}'
end

local ON_SUSPENDED = { advance = advance_or_refuse, abandon = abandon }

---@param name string
---@param args table
---@param request? string
---@return string
local function write(name, args, request)
  local operation = operations[name]
  if not operation then
    local act = ON_SUSPENDED[name] or error('there is no operation ' .. name)
    return call.suspended and act(args) or 'R{}'
  elseif call.suspended and not operation.is_concurrent then
    return 'B'
  end
  local earlier = request and requests.recall(request)
  if earlier then return conclude(operation, earlier, args) end
  ---@type Run
  local run = { name = name, args = args, outcome = {}, phase = 0, request = request, is_quiet = operation.is_quiet }
  continuations.open(run)
  if operation.is_concurrent then
    operation.phases[1](args, run.outcome)
    commit.write()
  elseif not store_progress(operation, continuations.proceed(operation)) then
    return 'B' .. run.receipt
  end
  return conclude(operation, run.outcome, args)
end

---@param name string
---@param args table
---@return string
local function read(name, args)
  if call.suspended then return 'B' end
  return answer((reads[name] or error('there is no read ' .. name))(args))
end

---@param handle fun(name: string, args: table, request?: string): string
---@return fun(arguments: string[]): any
local function entry_point(handle)
  ---@type string[]
  local given
  local function attempt()
    call.open(given[1])
    if call.is_migrating then return 'M' end
    commit.open()
    return handle(given[2], cjson.decode(given[3]), given[4])
  end
  return function(arguments)
    given = arguments
    local ok, reply = xpcall(attempt, tracebacks.locate)
    local source = hashes.scratch_source
    given, hashes.scratch_source = {}, false
    if budget.spent > 100 then commit.open() end -- lets go of what the call had cached
    if ok then return reply end
    ---@cast reply any
    if source and source ~= keys.named.scratch then redis.call('UNLINK', source) end -- a plan that was staged
    if reply.refusal then return 'E' .. cjson.encode(reply) end
    return redis.error_reply('ERR ' .. reply.located)
  end
end

entry.read, entry.write = entry_point(read), entry_point(write)

return entry
