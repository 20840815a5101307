-- Keeps containers' counts of their children up to date. Counts change at once. A container's state follows when the
-- phase's other steps are done, so that none completes on a half-made change.
local continuations = require('runtime.continuations')
local hashes = require('runtime.hashes')
local records = require('model.records')
local child_standings = require('model.child_standings')

local container_counts = {}

local find, LEAF_STANDING = records.find, child_standings.OF_LEAF
local DEPENDS_ON_MORE = { pending = true, failed = true }

---@type fun(id: string), fun(task: Task)
local settle, release_hold

---@param step fun(id: string) brings a container's state in line with its counts
---@param release fun(task: Task)
function container_counts.use(step, release)
  settle, release_hold = step, release
end

---@param task Task
function container_counts.drop_verdict(task)
  task.extra.verdict, task.extra.checked, task.extra.erred = nil, nil, nil
  hashes.set('verdict_by', task.id, false)
  hashes.set('verdict_notes', task.id, false)
  hashes.set('error', task.id, false)
  records.touch(task)
end

---A container's verdict, its check and its completion by hand stand only for the work that was in it then. If they outlasted
---that, it could complete again while blocked.
---@param container Task
local function drop_outdated(container)
  local extra = container.extra
  if extra.cancelled or not child_standings.are_children_done(container) then extra.closed = nil end
  if extra.held_by and not child_standings.awaits_check(container) then release_hold(container) end
  if (extra.verdict or extra.checked) and not child_standings.are_children_done(container) then
    container_counts.drop_verdict(container)
  end
  records.touch(container)
end

---@param container Task
---@param counts Counts
---@return Standing
local function review(container, counts)
  local extra = container.extra
  if (extra.closed or extra.verdict or extra.check) and not continuations.run.args.restoring then
    drop_outdated(container)
  end
  local standing = counts.running > 0 and not extra.skipped and 'running' or child_standings.of(container)
  local stays_running = standing == 'running' and container.state == 'running' and counts.running + counts.ready > 0
  if (extra.fate or not stays_running) and not container.unsettled then
    container.unsettled = true
    continuations.later(settle, container.id)
  end
  return standing
end

---Carries any change of a task's standing up through its containers.
---@param task Task
function container_counts.recount(task)
  while true do
    local before, counts, state = task.standing, task.counts, task.state
    local standing = counts and review(task, counts)
      or DEPENDS_ON_MORE[state] and child_standings.of(task)
      or LEAF_STANDING[state]
      or (task.attempts > 0 and 'running' or 'ready')
    if standing == before then return end
    task.standing = standing
    local parent = task.parent ~= '' and find(task.parent)
    if not parent then return end
    counts = parent.counts --[[@as Counts]]
    counts[before], counts[standing] = counts[before] - 1, counts[standing] + 1
    if not parent.touched then records.touch_counts(parent) end
    -- The usual cases: a container that was under way still is, or it has one more ready child among others.
    local is_under_way = counts.running > 0 or counts.ready > 0 and counts.completed > 0
    if is_under_way and parent.standing == 'running' and parent.state == 'running' and not parent.extra.check then
      return
    end
    if standing == 'ready' and before == 'pending' and counts.ready > 1 and parent.unsettled then return end
    task = parent
  end
end

---Work inside a cancelled or skipped container has come back to life, so the container does too.
---@param task Task|false
function container_counts.revive(task)
  while task do
    local extra = task.extra
    if extra.cancelled or extra.skipped then
      extra.cancelled, extra.skipped, extra.by_rule = nil, nil, nil
      records.touch(task)
      container_counts.recount(task)
    end
    task = records.parent(task)
  end
end

return container_counts
