-- Tasks' results, whole or in part. A container's is the list of its children's.
local budget = require('runtime.budget')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local records = require('model.records')
local states = require('model.states')
local status = require('reads.status')

local results = { reads = {} }

---@param id string
---@return integer
local function bytes_of(id) return direct.call('HSTRLEN', keys.named.result, id) end

---In: ids, most. Out: for as many as the budget allows, {state, result, children}; false for a deleted one.
---With `most`, a container or a result of more bytes is only {state, long}, and the reply ends at about that size.
function results.reads.results(args)
  local found, sent = {}, 0
  hashes.preload('tasks', args.ids)
  for i, id in ipairs(args.ids) do
    if i > 1 and (budget.is_spent() or args.most and sent > args.most) then break end
    local task = records.find(id)
    if not task then
      found[i] = false
    elseif args.most and (task.counts or bytes_of(id) > args.most) then
      found[i] = { state = task.state, long = true }
    else
      local result = hashes.get('result', id) or nil
      found[i] =
        { state = task.state, result = result, children = task.counts and id_lists.text('children', id) or nil }
      sent = sent + #(result or '')
    end
  end
  return found
end

---In: ids. Out: for as many as the budget allows, failed and its error, and a container's children.
function results.reads.errors(args)
  local found = {}
  hashes.preload('tasks', args.ids)
  for i, id in ipairs(args.ids) do
    if i > 1 and budget.is_spent() then break end
    local task = records.find(id)
    local has_failed = task and task.state == 'failed'
    found[i] = { failed = has_failed, error = has_failed and hashes.get('error', id) or nil }
    found[i].children = task and task.counts and id_lists.text('children', id) or nil
  end
  return found
end

---The first offset, from this one on, that is not inside a UTF-8 character.
---@param text string
---@param offset integer
---@return integer
function results.boundary(text, offset)
  return (string.find(text, '[^\128-\191]', math.max(offset, 0) + 1) or #text + 1) - 1
end

---Walks a result's JSON as far as the budget goes.
---In: id; from and to, the bytes that are wanted, or no `to` to only measure; at and stack, to carry on.
---Out: text, and its start if there is any; at, the offset reached; stack, unless that is the end.
function results.reads.result_text(args)
  local stack, at, pieces, start, pages = args.stack or {}, args.at, {}, nil, {}

  ---@param text? string or else the result of the task `id`
  ---@param id? string
  local function put(text, id)
    local length = text and #text or bytes_of(id or '')
    if length == 0 then
      text, length = 'null', 4
    end
    if args.to and at < args.to and at + length > args.from then
      text = text or hashes.get('result', id or '') or ''
      local first, last = results.boundary(text, args.from - at), results.boundary(text, args.to - at)
      start, pieces[#pieces + 1] = start or at + first, string.sub(text, first + 1, last)
    end
    at = at + length
  end

  ---@param id string
  local function enter(id)
    local task = records.find(id)
    if not task or not states.has_result[task.state] then
      put('null')
      return
    end
    if not task.counts then
      put(nil, id)
      return
    end
    put('[')
    stack[#stack + 1] = { id = id, page = 1, passed = 0 }
  end

  ---@param place table
  local function step(place)
    if not pages[place] then
      local text, has_more = id_lists.page('children', place.id, place.page)
      pages[place] = { ids = id_lists.split(text), has_more = has_more }
    end
    local child = pages[place].ids[place.passed + 1]
    if child then
      if place.begun then put(',') end
      place.passed, place.begun = place.passed + 1, true
      enter(child)
    elseif pages[place].has_more then
      place.page, place.passed, pages[place] = place.page + 1, 0, nil
    else
      put(']')
      stack[#stack] = nil
    end
  end

  if args.stack then
    step(stack[#stack])
  else
    enter(args.id)
  end
  while stack[1] and not budget.is_spent() and not (args.to and at >= args.to) do
    step(stack[#stack])
  end
  return { text = table.concat(pieces), start = start, at = at, stack = stack[1] and stack or nil }
end

---In: id. Out: a version that changes when a container's result can have: it finished again, or lost a subtask.
function results.reads.result_version(args)
  local task = records.get(args.id)
  local counts = status.count(records.get(task.root))
  return {
    version = numbers.text(task.changed)
      .. ' '
      .. counts.completed
      .. ' '
      .. counts.cancelled
      .. ' '
      .. counts.skipped
      .. ' '
      .. counts.failed,
  }
end

return results
