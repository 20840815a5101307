-- Keeps containers' counts of their children up to date. Counts change at once. A container's state follows when the
-- phase's other steps are done, so that none completes on a half-made change.
local continuations = require('runtime.continuations')
local hashes = require('runtime.hashes')
local records = require('model.records')
local child_standings = require('model.child_standings')

local container_counts = {}

local find, LEAF_STANDING = records.find, child_standings.OF_LEAF

---@type fun(id: string)
local settle

---@param step fun(id: string) brings a container's state in line with its counts
function container_counts.use(step) settle = step end

---@param task Task
function container_counts.drop_verdict(task)
  task.extra.verdict, task.extra.erred = nil, nil
  hashes.set('verdict_notes', task.id, false)
  hashes.set('error', task.id, false)
  records.touch(task)
end

---A container's verdict, and its completion by hand, stand only for the work that was in it then. If they outlasted
---that, it could complete again while blocked.
---@param container Task
local function drop_outdated(container)
  local extra = container.extra
  if extra.cancelled or not child_standings.are_children_done(container) then extra.closed = nil end
  if extra.verdict and not child_standings.are_children_done(container) then
    container_counts.drop_verdict(container)
  end
  records.touch(container)
end

---@param container Task
---@param counts Counts
---@return Standing
local function review(container, counts)
  local extra = container.extra
  if (extra.closed or extra.verdict) and not continuations.run.args.restoring then drop_outdated(container) end
  local standing = counts.running > 0 and not extra.cancelled and 'running' or child_standings.of(container)
  local stays_running = standing == 'running' and container.state == 'running' and counts.running + counts.ready > 0
  if not (stays_running or container.unsettled) then
    container.unsettled = true
    continuations.later(settle, container.id)
  end
  return standing
end

---Carries any change of a task's standing up through its containers.
---@param task Task
function container_counts.recount(task)
  while true do
    local before, counts = task.standing, task.counts
    local standing = counts and review(task, counts)
      or LEAF_STANDING[task.state]
      or (task.attempts > 0 and 'running' or 'ready')
    if standing == before then return end
    task.standing = standing
    local parent = task.parent ~= '' and find(task.parent)
    if not parent then return end
    counts = parent.counts --[[@as Counts]]
    counts[before], counts[standing] = counts[before] - 1, counts[standing] + 1
    if not parent.touched then records.touch_counts(parent) end
    -- The usual case: a container that was under way still is.
    local is_under_way = counts.running > 0 or counts.ready > 0 and counts.completed > 0
    if is_under_way and parent.standing == 'running' and parent.state == 'running' then return end
    task = parent
  end
end

---Work inside a cancelled container has come back to life, so the container does too.
---@param task Task|false
function container_counts.revive(task)
  while task do
    if task.extra.cancelled then
      task.extra.cancelled = nil
      records.touch(task)
      container_counts.recount(task)
    end
    task = records.parent(task)
  end
end

return container_counts
