-- Holds a task until it has a permit of each limit that its handler shares with others, or that goes by a param.
--
-- Each value of that param has an allowance of its own. A task takes its permit as it is offered, so a queue never has
-- more of one value's tickets than may run, and values take turns. The others are parked, and no claim sees them.
-- Permits are taken in one order, and kept while the next is awaited.
--
-- In the hash `permits`, an allowance's field has the permits in use, and then the first and the next free place in
-- line for each priority. "ALLOWANCE PRIORITY PLACE" has the task that is parked there.
local budget = require('runtime.budget')
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local numbers = require('runtime.numbers')
local rate_limits = require('model.rate_limits')
local records = require('model.records')
local scratch = require('runtime.scratch')
local stopping = require('model.stopping')
local tickets = require('rq.tickets')

local limit = {}

local NONE, PLACES_A_STEP = {}, 200

---@param task Task
---@return SharedLimit[]
local function limits_of(task) return call.limits[task.handler] and call.limits[task.handler].shared or NONE end

---The params are only read here, and never written back. Tasks that lack the param share one allowance.
---@param task Task
---@param by? string
---@return string
local function value_of(task, by)
  local is_read, params = pcall(cjson.decode, by and hashes.get('params', task.id) or '{}')
  local value = is_read and type(params) == 'table' and params[by or '']
  if type(value) == 'number' then return string.format('%.17g', value) end
  if type(value) == 'table' then return cjson.encode(value) end
  return (type(value) == 'string' or value == true) and tostring(value) or ''
end

---@param allowance string
---@return string # its limit's name
local function name_of(allowance) return string.match(allowance, '^[^:]*') end

---@param task Task
---@param shared SharedLimit
---@return string? allowance
local function permit_of(task, shared)
  for _, allowance in ipairs(task.extra.permits or NONE) do
    if name_of(allowance) == shared.name then return allowance end
  end
  return nil
end

---@param allowance string
---@return integer[]
local function read(allowance) return cjson.decode(hashes.get('permits', allowance) or '[0,1,1,1,1,1,1]') end

---@param counts integer[]
---@return integer? priority the highest with a line
local function first_line(counts)
  return counts[2] < counts[3] and 1 or counts[4] < counts[5] and 2 or counts[6] < counts[7] and 3 or nil
end

---@param allowance string
---@param counts integer[]
local function write(allowance, counts)
  budget.spent = budget.spent + 5
  hashes.set('permits', allowance, (counts[1] > 0 or first_line(counts) ~= nil) and cjson.encode(counts))
end

---@param allowance string
---@param priority integer
---@param place integer
---@return string
local function field_of(allowance, priority, place) return allowance .. ' ' .. priority .. ' ' .. numbers.text(place) end

---A limit with only a rate lets that many wait in the queue, and takes a permit back as its task starts.
---@param shared SharedLimit
---@return integer
local function size_of(shared) return shared.concurrency or shared.per_minute or 1 end

---@param task Task
---@param allowance string
---@param counts integer[]
local function grant(task, allowance, counts)
  task.extra.permits, counts[1] = task.extra.permits or {}, counts[1] + 1
  table.insert(task.extra.permits, allowance)
end

---A step. Gives free permits to those at the head of the line.
---@param allowance string
function limit.admit(allowance)
  for _ = 1, PLACES_A_STEP do
    local counts = read(allowance)
    local priority = first_line(counts)
    if not priority then return end
    local id = hashes.get('permits', field_of(allowance, priority, counts[2 * priority]))
    local task, shared = id and records.get(id), nil
    for _, one in ipairs(task and limits_of(task) or NONE) do
      shared = one.name == name_of(allowance) and one or shared
    end
    if task and shared then
      if counts[1] >= size_of(shared) then return end
      grant(task, allowance, counts)
    end
    counts[2 * priority] = counts[2 * priority] + 1
    write(allowance, counts)
    if task then gate.apply(task, 'admit', gate.ENGINE) end
  end
  continuations.push(limit.admit, allowance)
end

---@param task Task
---@param keeps? table<string, true> by the limit's name
function limit.give_back(task, keeps)
  local kept = {}
  for _, allowance in ipairs(task.extra.permits or NONE) do
    if keeps and keeps[name_of(allowance)] then
      kept[#kept + 1] = allowance
    else
      local counts = read(allowance)
      counts[1] = counts[1] - 1
      write(allowance, counts)
      if first_line(counts) then continuations.at_close('act', limit.admit, allowance) end
    end
  end
  task.extra.permits = kept[1] and kept or nil
end

---@param task Task
---@param shared SharedLimit
---@return boolean is_granted
local function take_or_park(task, shared)
  local allowance = shared.name .. ':' .. string.sub(redis.sha1hex(value_of(task, shared.by)), 1, 16)
  local counts, priority = read(allowance), task.priority
  local has_room = counts[1] < size_of(shared)
  local is_granted = has_room and not first_line(counts)
  if is_granted then
    grant(task, allowance, counts)
  else
    local place = counts[2 * priority + 1]
    task.extra.parked, counts[2 * priority + 1] =
      { allowance = allowance, priority = priority, place = place }, place + 1
    hashes.set('permits', field_of(allowance, priority, place), task.id)
    if has_room then continuations.at_close('act', limit.admit, allowance) end
  end
  write(allowance, counts)
  return is_granted
end

---@type Hold
limit.hold = {
  name = 'limit',
  rank = 100,
  place = function(task)
    for _, shared in ipairs(limits_of(task)) do
      if not permit_of(task, shared) and not take_or_park(task, shared) then return 'pending' end
    end
    return nil
  end,
  release = function(task)
    local parked = task.extra.parked or {}
    hashes.set('permits', field_of(parked.allowance, parked.priority, parked.place), false)
    task.extra.parked = nil
  end,
  explain = function(task)
    local name, whose = name_of(task.extra.parked.allowance), ''
    for _, shared in ipairs(limits_of(task)) do
      if shared.name == name and shared.by then
        whose = ' for ' .. shared.by .. ' "' .. message_names.brief(value_of(task, shared.by), 60) .. '"'
      end
    end
    return 'it waits its turn under the limit "' .. name .. '"' .. whose .. '.'
  end,
}

---@param task Task one that has just started
local function count_start(task)
  local keeps = {}
  for _, shared in ipairs(limits_of(task)) do
    local allowance = shared.per_minute and permit_of(task, shared)
    if allowance then
      rate_limits.count_start(task, allowance)
      hashes.set('scratch', 'started:' .. allowance, tostring((scratch.marked('started:', allowance) or 0) + 1))
    end
    keeps[shared.name] = shared.concurrency and true or nil
  end
  limit.give_back(task, keeps)
end

---@type Follower
limit.follower = {
  options = { 'permits' },
  after = function(task, event)
    local is_in_line = task.extra.parked or task.state == 'scheduled' and (event == 'postpone' or event == 'unblock')
    if event == 'start' and task.token ~= '' then
      count_start(task)
    elseif not (task.ticket == 'queued' or tickets.IS_RUNNING[task.ticket] or is_in_line) then
      limit.give_back(task)
    end
  end,
}

---Keeps a task whose ticket a worker has taken from starting, if it must.
---@param task Task
---@return boolean is_kept
function limit.keeps_back(task)
  for _, shared in ipairs(limits_of(task)) do
    local allowance = permit_of(task, shared)
    if not allowance then -- it was offered before any worker had declared the limit
      gate.apply(task, 'admit', gate.ENGINE)
      return true
    end
    local stopped = shared.concurrency and stopping.count(allowance) or 0
    if stopped > 0 and read(allowance)[1] + stopped > size_of(shared) then
      gate.apply(task, 'postpone', gate.ENGINE, call.now + stopping.WAIT)
      return true
    end
    local started = (scratch.marked('started:', allowance) or 0) + 0 -- in this call, and so not yet stored
    if shared.per_minute then
      local left, wait = rate_limits.left_this_minute(allowance, shared.per_minute, started)
      if left <= started then
        gate.apply(task, 'postpone', gate.ENGINE, call.now + (wait or 0))
        return true
      end
    end
  end
  return false
end

return limit
