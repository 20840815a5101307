-- Operations that may be too wide for one call.
--
-- An operation is a list of phases. A phase may push steps, which may push more, and all of them
-- run before the next phase. When the call's budget is spent, what is left is stored, and every
-- other call on the workspace is told to help finish it first. So each operation is atomic to all
-- who look, while Redis is never held for long. Phases that can refuse come before those that write.
local steps = { actions = {}, visitors = {}, operations = {} }

local STEPS_A_CHUNK = 200
local MOST_REPORTED = 1000

-- `soon` runs first, newest step first. `later` runs when `soon` is empty.
local stacks

function steps.open(operation)
  steps.operation = operation
  stacks = operation and { soon = {}, later = {} }
  call.scratch_stored = operation and operation.stored
end

function steps.push(...)
  local stack = stacks.soon
  stack[#stack + 1] = { ... }
end

function steps.later(...)
  local stack = stacks.later
  stack[#stack + 1] = { ... }
end

-- Calls a visitor with each task in a list, a page at a time.
function steps.each(list, id, visitor, argument)
  local soon = stacks.soon
  if tables.get(list, id) then soon[#soon + 1] = { 'each', list, id, 1, visitor, argument } end
end

function steps.actions.each(list, id, number, visitor, argument)
  local text, more = lists.page(list, id, number)
  if more then steps.push('each', list, id, number + 1, visitor, argument) end
  local ids, visit = lists.split(text), steps.visitors[visitor]
  tables.preload('tasks', ids)
  call.spent = call.spent + #ids * 0.2
  for i = 1, #ids do
    local task = records.find(ids[i])
    if task then visit(task, argument) end
  end
end

-- Marks last for the operation. Returns whether this one is new.
function steps.mark(kind, id, value)
  if tables.get('scratch', kind .. id) then return false end
  tables.set('scratch', kind .. id, value or '1')
  return true
end

function steps.marked(kind, id)
  return tables.get('scratch', kind .. id)
end

-- Marks a task and keeps it for `steps.each('scratch', kind, ...)`.
function steps.collect(kind, id)
  if not steps.mark(kind, id) then return false end
  lists.append('scratch', kind, id)
  return true
end

-- Adds a task to a list in the operation's outcome. All are counted and the first are named.
function steps.report(name, id)
  if steps.operations[steps.operation.name].quiet then return end
  local outcome = steps.operation.outcome
  local list = outcome[name] or { count = 0, ids = {} }
  outcome[name] = list
  list.count = list.count + 1
  if list.count <= MOST_REPORTED then list.ids[list.count] = id end
end

local function take(name)
  local stack, chunks = stacks[name], steps.operation.chunks
  if #stack == 0 and chunks[name] > 0 then
    local field = name .. ':' .. chunks[name]
    stack = cjson.decode(tables.get('scratch', field))
    tables.set('scratch', field, false)
    stacks[name], chunks[name] = stack, chunks[name] - 1
  end
  local step = stack[#stack]
  stack[#stack] = nil
  return step
end

function steps.begin(name, args, request)
  steps.open({ name = name, args = args, request = request, phase = 0, outcome = {}, chunks = { soon = 0, later = 0 } })
end

-- Works until the operation ends (true) or the budget does (false).
function steps.run()
  local operation = steps.operation
  local phases = steps.operations[operation.name].phases
  repeat
    local soon = stacks.soon
    local step = soon[#soon]
    if step then
      soon[#soon] = nil
    elseif operation.stored or stacks.later[1] then
      step = take('soon') or take('later')
    end
    if step then
      call.spent = call.spent + 0.2
      steps.actions[step[1]](unpack(step, 2))
    elseif operation.phase < #phases then
      operation.phase = operation.phase + 1
      phases[operation.phase](operation.args, operation.outcome)
    else
      return true
    end
  until call.spent > call.budget
  return false
end

function steps.suspend()
  local operation = steps.operation
  for name, stack in pairs(stacks) do
    for first = 1, #stack, STEPS_A_CHUNK do
      operation.chunks[name] = operation.chunks[name] + 1
      local chunk = { unpack(stack, first, math.min(#stack, first + STEPS_A_CHUNK - 1)) }
      tables.set('scratch', name .. ':' .. operation.chunks[name], cjson.encode(chunk))
    end
  end
  operation.stored, operation.library, operation.phases = true, LIBRARY, #steps.operations[operation.name].phases
  tables.set('meta', 'operation', cjson.encode(operation))
end

function steps.close()
  tables.forget('scratch')
  if steps.operation.stored then
    tables.set('meta', 'operation', false)
    call.write('UNLINK', call.prefix .. 'scratch')
  end
end

return steps
