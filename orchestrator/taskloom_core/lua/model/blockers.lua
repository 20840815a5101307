-- Why a task or a group is not finished. These only read, and each looks at a bounded number of tasks.
local causes = {}

local MOST_WALKED = 300
local MOST_SCANNED = 2000
local SAMPLE = 5

-- What unfinished work amounts to: it moves by itself, waits for an agent or a person, or is stuck.
local FORCES = {
  moving = { 'running', 'scheduled', unpack(lanes.WORKER) },
  waiting = { 'verifying', unpack(lanes.AGENT) },
  stuck = { 'failed', 'cancelled' },
}
local FORCE_OF = {}
for force, names in pairs(FORCES) do
  for _, lane in ipairs(names) do
    FORCE_OF[lane] = force
  end
end

local function unfinished(list, id, most, found)
  local scanned = 0
  for number = lists.page_count(list, id), 1, -1 do
    local ids = lists.split((lists.page(list, id, number)))
    tables.preload('tasks', ids)
    for _, other in ipairs(ids) do
      if #found >= most then return found, true end
      local task = records.find(other)
      if task and task.state ~= 'completed' and (list ~= 'children' or task.state ~= 'cancelled') then
        found[#found + 1] = task
      end
    end
    scanned = scanned + #ids
    if scanned >= MOST_SCANNED and number > 1 then return found, true end
  end
  return found, false
end

-- The unfinished dependencies of a task and of its ancestors, and whether there may be more.
function causes.blockers(task, most)
  local found, cut = {}, false
  while task and task.waits > 0 and not cut do
    found, cut = unfinished('dependencies', task.id, most, found)
    task = records.parent(task)
  end
  return found, cut
end

function causes.open_children(task, most)
  return unfinished('children', task.id, most, {})
end

function causes.none()
  return { moving = {}, waiting = {}, stuck = {}, seen = {} }
end

local function add(found, force, task)
  if #found[force] < SAMPLE then table.insert(found[force], task) end
end

function causes.sample(names, root, most)
  local tasks = {}
  for i, id in ipairs(lanes.ids((lanes.range(names, root, most)))) do
    tasks[i] = records.find(id)
  end
  return tasks
end

-- Adds a sample of a group's own work, for the given forces.
function causes.of_group(found, root, forces)
  for _, force in ipairs(forces) do
    for _, task in ipairs(causes.sample(FORCES[force], root, SAMPLE)) do
      if not found.seen[task.id] then add(found, force, task) end
      found.seen[task.id] = true
    end
  end
end

-- Follows what some tasks wait for, down to the tasks that wait for nothing. Where that is too far,
-- the state of the group that it has reached stands in.
function causes.trace(found, tasks)
  local next_task, limit, sampled = 1, call.spent + MOST_WALKED, {}
  while tasks[next_task] do
    local task = tasks[next_task]
    next_task = next_task + 1
    if not found.seen[task.id] and task.state ~= 'completed' then
      local force, behind, cut = FORCE_OF[task.lane], {}, false
      if task.more.verdict == 'failed' then force = 'stuck' end
      if force then
        add(found, force, task)
      elseif call.spent > limit then
        cut = true
      elseif task.waits > 0 then
        behind, cut = causes.blockers(task, 50)
      else
        behind, cut = causes.open_children(task, 50)
        if #behind == 0 and not cut then add(found, 'waiting', task) end
      end
      found.seen[task.id] = true
      for _, other in ipairs(behind) do
        tasks[#tasks + 1] = other
      end
      if cut and not sampled[task.root] and call.spent < limit + 3 * MOST_WALKED then
        sampled[task.root] = true
        call.spent = call.spent + 20
        causes.of_group(found, task.root, { 'moving', 'waiting', 'stuck' })
      end
    end
  end
  return found
end

-- The failed or cancelled tasks behind a blocked one.
function causes.roots(task)
  if #lanes.range({ 'failed', 'failed:container', 'cancelled', 'pending:outside' }, task.root, 1) == 0 then return {} end
  return causes.trace(causes.none(), { task }).stuck
end

local function describe(task)
  local problem = task.state == 'failed' and tables.get('error', task.id)
  if problem then return records.label(task) .. ', which failed (' .. records.brief(problem, 200) .. ')' end
  return records.label(task) .. ', which is ' .. task.state
end

function causes.listed(tasks, cut)
  local parts = {}
  for i, task in ipairs(tasks) do
    parts[i] = describe(task)
  end
  return table.concat(parts, '; and ') .. (cut and (#parts > 0 and '; and others' or 'other tasks') or '')
end

function causes.require_unblocked(task, verb)
  if task.waits == 0 then return end
  local blockers, cut = causes.blockers(task, SAMPLE)
  local root, advice = causes.roots(task)[1], 'Finish that first'
  if root then
    advice = 'Retry t' .. root.id
    if root ~= blockers[1] then advice = 'The root cause is ' .. describe(root) .. '. ' .. advice end
  end
  call.refuse('blocked', records.label(task) .. " can't " .. verb .. ': it waits for ' .. causes.listed(blockers, cut)
    .. '. ' .. advice .. ' or remove the dependency.')
end

return causes
