-- Runs an operation that may be too wide for one call.
--
-- An operation is a list of phases. A phase may push steps, which may push more, and all of them run before the next
-- phase. When the call's budget is spent, what is left is stored, and every other call on the workspace is told to
-- help finish it first. So each operation is atomic to all who look, while Redis is never held for long. Phases that
-- can refuse come before those that write.
--
-- While an operation is under way, a task may look unblocked or ended for a moment. So whatever can't be taken back
-- waits for the operation's close, which has stages of its own.
--
-- A step is a function and its arguments. It is stored by name, so the function must be a field of its module.
local budget = require('runtime.budget')
local constants = require('constants')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local writes = require('runtime.writes')

---@alias Phase fun(args: table, outcome: table)

---@class Operation
---@field phases Phase[]
---@field reply? fun(outcome: table, args: table): any made after the commit, and again for a repeated request
---@field is_concurrent? boolean It has one phase and no steps, and goes on while another operation is suspended.
---@field is_quiet? boolean It does not list the tasks that it unblocks or completes.
---@field is_never_repeated? boolean Its request is remembered although it changes no task.
---@field closes_each_phase? boolean Each phase is whole in itself, and the next needs all that follows from it.

---@class Run One operation under way. It is stored as JSON when it is suspended.
---@field name string
---@field args table
---@field outcome table
---@field phase integer
---@field request? string
---@field receipt? string
---@field changed? boolean
---@field is_quiet? boolean
---@field has_closing_steps? boolean
---@field stored? boolean Part of it is in the hash `scratch` in Redis.
---@field chunks? table<string, integer> how many chunks of each stack are stored
---@field library? string the one that suspended it
---@field phases? integer how many that library gave it
---@field orphan? boolean Another library has taken it over.

local continuations = {
  ---@type Run
  run = { name = '', args = {}, outcome = {}, phase = 0 },
}

local STEPS_A_CHUNK = 200
local MOST_REPORTED = 1000

-- `soon` runs first, newest step first. `later` runs when `soon` is empty.
---@type any[][], any[][]
local soon, later = {}, {}

---@alias Stage
---| 'undo' # tasks whose runWhen has ceased to hold are reset
---| 'decide' # those whose runWhen rules them out are skipped
---| 'act' # signals, checks, answers and permits take effect
---| 'tell' # hooks are set off

---@type Stage[] A stage's steps run only while no earlier stage has any.
local STAGES = { 'undo', 'decide', 'act', 'tell' }
---@type table<Stage, any[][]>?
local closing
---@type table<function|string, function|string> each exported function's name, and each name's function
local directory = {}

---@param modules table<string, table>
function continuations.learn_names(modules)
  for path, module in pairs(modules) do
    for name, value in pairs(module) do
      if type(value) == 'function' then
        directory[value], directory[path .. '.' .. name] = path .. '.' .. name, value
      end
    end
  end
end

---@param run Run
function continuations.open(run)
  continuations.run, hashes.scratch_source = run, run.stored and keys.named.scratch or false
  if soon[1] or later[1] or closing then
    soon, later, closing = {}, {}, nil
  end
end

---@param ... any a function and its arguments
function continuations.push(...) soon[#soon + 1] = { ... } end

---@param ... any a function and its arguments
function continuations.later(...) later[#later + 1] = { ... } end

---@param stage Stage
---@param ... any a function and its arguments
function continuations.at_close(stage, ...)
  closing, continuations.run.has_closing_steps = closing or {}, true
  closing[stage] = closing[stage] or {}
  table.insert(closing[stage], { ... })
end

---Adds a task to a list in the operation's outcome. All are counted, and the first are named.
---@param name string
---@param id string
function continuations.report(name, id)
  local run = continuations.run
  if run.is_quiet then return end
  local list = run.outcome[name] or { count = 0, ids = {} }
  run.outcome[name], list.count = list, list.count + 1
  if list.count <= MOST_REPORTED then list.ids[list.count] = id end
end

---@param name 'soon'|'later'|Stage
---@return any[][] steps the latest stored chunk of a stack
local function restore(name)
  local chunks = continuations.run.chunks
  if not chunks or (chunks[name] or 0) == 0 then return {} end
  local field = name .. ':' .. chunks[name]
  local steps = hashes.decode('scratch', field)
  hashes.set('scratch', field, false)
  chunks[name] = chunks[name] - 1
  for _, step in ipairs(steps) do
    for i, part in ipairs(step) do
      if type(part) == 'table' and part.step then
        step[i] = assert(directory[part.step], 'there is no step ' .. part.step)
      end
    end
  end
  return steps
end

---@return any[]?
local function next_step()
  if not soon[1] and continuations.run.chunks then
    soon = restore('soon')
    if not soon[1] and not later[1] then later = restore('later') end
  end
  local stack = soon[1] and soon or later
  local step = stack[#stack]
  stack[#stack] = nil
  return step
end

---@return any[]?
local function next_closing_step()
  closing = closing or {}
  for _, stage in ipairs(STAGES) do
    if not (closing[stage] and closing[stage][1]) then closing[stage] = restore(stage) end
    if closing[stage][1] then return table.remove(closing[stage]) end
  end
  continuations.run.has_closing_steps = nil
  return nil
end

---Works until the operation ends or the budget does.
---@param operation Operation
---@return boolean has_ended
function continuations.proceed(operation)
  local run, phases = continuations.run, operation.phases
  repeat
    local step = (soon[1] or later[1] or run.chunks) and next_step()
    if run.has_closing_steps and not step and (operation.closes_each_phase or not phases[run.phase + 1]) then
      step = next_closing_step()
    end
    if step then
      budget.spent = budget.spent + 0.2
      step[1](unpack(step, 2))
    elseif phases[run.phase + 1] then
      run.phase = run.phase + 1
      phases[run.phase](run.args, run.outcome)
    else
      return true
    end
  until budget.spent > budget.limit
  return false
end

---@param phases Phase[]
function continuations.suspend(phases)
  local run = continuations.run
  local chunks, stacks = run.chunks or { soon = 0 }, { soon = soon, later = later }
  for stage, stack in pairs(closing or {}) do
    stacks[stage] = stack
  end
  for name, stack in pairs(stacks) do
    for _, step in ipairs(stack) do
      for i, part in ipairs(step) do
        if type(part) == 'function' then
          step[i] = { step = assert(directory[part], 'a step must be a field of its module') }
        end
      end
    end
    for first = 1, #stack, STEPS_A_CHUNK do
      chunks[name] = (chunks[name] or 0) + 1
      local chunk = { unpack(stack, first, math.min(#stack, first + STEPS_A_CHUNK - 1)) }
      hashes.set('scratch', name .. ':' .. chunks[name], cjson.encode(chunk))
    end
  end
  run.stored, run.chunks, run.library, run.phases = true, chunks, constants.LIBRARY, #phases
  hashes.set('meta', 'operation', cjson.encode(run))
end

function continuations.close()
  hashes.forget('scratch')
  if continuations.run.stored then
    hashes.set('meta', 'operation', false)
    writes.queue('UNLINK', keys.named.scratch)
  end
end

return continuations
