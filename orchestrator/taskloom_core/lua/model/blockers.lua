-- Why a task or a group is not finished. These only read, and each looks at a bounded number of tasks.
local budget = require('runtime.budget')
local fates = require('model.fates')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local records = require('model.records')
local state_index = require('model.state_index')

---What unfinished work amounts to: it moves by itself, waits for an agent or a person, or is stuck.
---@alias Force 'moving'|'waiting'|'stuck'

---@class Causes
---@field moving Task[]
---@field waiting Task[]
---@field stuck Task[]
---@field seen table<string, true>

local blockers = { SAMPLE = 5 }

local MOST_WALKED, MOST_SCANNED, SAMPLE = 300, 2000, blockers.SAMPLE

---@type table<Force, string[]>
local LANES_OF = {
  moving = { 'running', 'scheduled', 'pending:limit', unpack(state_index.WORKER) },
  waiting = { 'verifying', 'pending:held', 'pending:signal', 'running:asking', unpack(state_index.AGENT) },
  stuck = { 'failed', 'cancelled' },
}
for _, lane in ipairs(state_index.ASSIGNED) do
  table.insert(LANES_OF.waiting, lane)
end
blockers.LANES_OF = LANES_OF
---@type table<string|false, Force>
local FORCE_OF = {}
for force, lanes in pairs(LANES_OF) do
  for _, lane in ipairs(lanes) do
    FORCE_OF[lane] = force
  end
end

---@param list string
---@param id string
---@param is_unfinished fun(task: Task): boolean
---@param most integer
---@param found Task[]
---@return Task[] found
---@return boolean may_be_more
local function unfinished(list, id, is_unfinished, most, found)
  local scanned = 0
  for number = id_lists.page_count(list, id), 1, -1 do
    local ids = id_lists.split((id_lists.page(list, id, number)))
    hashes.preload('tasks', ids)
    for _, other in ipairs(ids) do
      if #found >= most then return found, true end
      local task = records.find(other)
      if task and is_unfinished(task) then found[#found + 1] = task end
    end
    scanned = scanned + #ids
    if scanned >= MOST_SCANNED and number > 1 then return found, true end
  end
  return found, false
end

---The unfinished dependencies of a task and of its ancestors.
---@param task Task|false
---@param most integer
---@return Task[] found
---@return boolean may_be_more
function blockers.of(task, most)
  local found, is_cut = {}, false
  while task and task.waits > 0 and not is_cut do
    local dependent = task
    found, is_cut = unfinished(
      'dependencies',
      task.id,
      function(one) return fates.holds_back(one, dependent) end,
      most,
      found
    )
    task = records.parent(task)
  end
  return found, is_cut
end

---@param container Task
---@param most integer
---@return Task[] found
---@return boolean may_be_more
function blockers.open_children(container, most)
  return unfinished(
    'children',
    container.id,
    function(one) return one.standing ~= 'completed' and one.standing ~= 'skipped' end,
    most,
    {}
  )
end

---@return Causes
function blockers.no_causes() return { moving = {}, waiting = {}, stuck = {}, seen = {} } end

---Once the sample is full, a failure takes the place of a cancelled task, since it says more.
---@param causes Causes
---@param force Force
---@param task Task
function blockers.add(causes, force, task)
  local sample = causes[force]
  local place = #sample + 1
  if place > SAMPLE and task.state == 'failed' then
    for i, other in ipairs(sample) do
      if other.state == 'cancelled' then place = i end
    end
  end
  if place <= SAMPLE then sample[place] = task end
end

local add = blockers.add

---The first tasks of some lanes.
---@param lanes string[]
---@param root? string
---@param most integer
---@return Task[]
function blockers.sample(lanes, root, most)
  local tasks = {}
  for i, id in ipairs(state_index.ids((state_index.range(lanes, root, most)))) do
    tasks[i] = records.find(id)
  end
  return tasks
end

---Adds a sample of a group's own work.
---@param causes Causes
---@param root string
---@param forces Force[]
function blockers.sample_group(causes, root, forces)
  for _, force in ipairs(forces) do
    for _, lanes in ipairs({ LANES_OF[force], force == 'stuck' and { 'failed' } or nil }) do
      for _, task in ipairs(blockers.sample(lanes, root, SAMPLE)) do
        if not causes.seen[task.id] then add(causes, force, task) end
        causes.seen[task.id] = true
      end
    end
  end
end

---Follows what some tasks wait for, down to the tasks that wait for nothing. Where that is too far, a sample of the
---group that it has reached stands in.
---@param causes Causes
---@param tasks Task[] which it adds to
---@return Causes
function blockers.trace(causes, tasks)
  local limit, sampled = budget.spent + MOST_WALKED, {}
  for _, task in ipairs(tasks) do
    if not causes.seen[task.id] and not fates.releases(task) then
      local is_rejected = task.extra.verdict == 'failed' or task.extra.checked == 'failed'
      local force, behind, is_cut = is_rejected and 'stuck' or FORCE_OF[task.lane], {}, false
      if force then
        add(causes, force, task)
      elseif budget.spent > limit then
        is_cut = true
      elseif task.waits > 0 then
        behind, is_cut = blockers.of(task, 50)
      else
        behind, is_cut = blockers.open_children(task, 50)
        if #behind == 0 and not is_cut then add(causes, 'waiting', task) end
      end
      causes.seen[task.id] = true
      for _, other in ipairs(behind) do
        tasks[#tasks + 1] = other
      end
      if is_cut and not sampled[task.root] and budget.spent < limit + 3 * MOST_WALKED then
        sampled[task.root] = true
        blockers.sample_group(causes, task.root, { 'moving', 'waiting', 'stuck' })
      end
    end
  end
  return causes
end

---The failed or cancelled tasks behind a blocked one.
---@param task Task
---@return Task[]
function blockers.root_causes(task)
  if #state_index.range({ 'failed', 'failed:container', 'cancelled', 'pending:outside' }, task.root, 1) == 0 then
    return {}
  end
  return blockers.trace(blockers.no_causes(), { task }).stuck
end

---@param task Task
---@return string
local function describe(task)
  local problem = task.state == 'failed' and hashes.get('error', task.id)
  if problem then return message_names.of(task) .. ', which failed (' .. message_names.brief(problem, 200) .. ')' end
  return message_names.of(task) .. ', which is ' .. task.state
end

---@param tasks Task[]
---@param is_cut boolean
---@return string
function blockers.listed(tasks, is_cut)
  local parts = {}
  for i, task in ipairs(tasks) do
    parts[i] = describe(task)
  end
  return table.concat(parts, '; and ') .. (is_cut and (#parts > 0 and '; and others' or 'other tasks') or '')
end

---@param task Task
---@return string
function blockers.explain(task)
  local found, is_cut = blockers.of(task, SAMPLE)
  local root, advice = blockers.root_causes(task)[1], 'Finish that first,'
  if root then
    advice = 'Retry or skip t' .. root.id .. ','
    if root ~= found[1] then advice = 'The root cause is ' .. describe(root) .. '. ' .. advice end
  end
  return 'it waits for ' .. blockers.listed(found, is_cut) .. '. ' .. advice .. ' or remove the dependency.'
end

return blockers
