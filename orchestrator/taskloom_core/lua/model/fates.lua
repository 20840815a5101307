-- What a task means to its dependents. They count their dependencies by fate, as a container counts its children.
--
-- Only runWhen, allowFailure and hooks need to know that a task will never finish by itself, and finding that out
-- visits all that comes after a failure. So a workspace tracks it only from the first use of one of those.
local budget = require('runtime.budget')
local call = require('runtime.call')
local records = require('model.records')
local states = require('model.states')

---@alias Fate
---| 'open' # It may yet finish.
---| 'done' # It has completed, or it was skipped and all that it waited for is over.
---| 'needless' # the same, but a rule skipped it
---| 'excused' # It has failed, and that is allowed.
---| 'failed'
---| 'stopped' # It was cancelled, or it can never start and all that it waits for has ended.
---| 'bypassed' # It was skipped, and what it waits for is stopped. Its container does not mind.

local fates = {}

local RELEASES = { done = true, needless = true, excused = true }
local HAS_FAILED = { excused = true, failed = true }
local IS_DEAD_END = { failed = true, stopped = true, bypassed = true }
local IS_STUCK = { failed = true, stopped = true }

---The one that its dependents have counted.
---@param task Task
---@return Fate
function fates.told(task) return task.extra.fate or task.state == 'completed' and 'done' or 'open' end

---@param task Task
---@return boolean
function fates.releases(task) return RELEASES[fates.told(task)] == true end

---@param task Task
---@return boolean
function fates.is_dead_end(task) return IS_DEAD_END[fates.told(task)] == true end

---@param dependency Task
---@param dependent Task
---@return boolean
function fates.holds_back(dependency, dependent)
  if dependent.extra.run_when then return fates.told(dependency) == 'open' end
  return not fates.releases(dependency)
end

---Whether it is blocked, and all that blocks it has ended.
---@param task Task
---@return boolean
function fates.can_never_start(task) return task.extra.dead == task.waits end

---@param container Task
---@return boolean
local function has_nothing_left(container)
  local counts, stuck = container.counts or {}, container.extra.stuck
  local unfinished = counts.pending + counts.paused + counts.failed + counts.cancelled
  if counts.ready + counts.running > 0 or (stuck or 0) ~= unfinished then return false end
  return stuck ~= nil or states.is_stopped[container.state] or fates.can_never_start(container)
end

---The one that it has now.
---@param task Task
---@return Fate
function fates.of(task)
  local state, extra = task.state, task.extra
  if state == 'completed' then return 'done' end
  if state == 'skipped' then
    if task.waits == 0 then return extra.by_rule and 'needless' or 'done' end
    return fates.can_never_start(task) and 'bypassed' or 'open'
  end
  if not call.tracks_fates then return 'open' end
  if task.counts then
    if not has_nothing_left(task) then return 'open' end
  elseif not (states.is_stopped[state] or state == 'pending' and fates.can_never_start(task)) then
    return 'open'
  end
  if state ~= 'failed' then return 'stopped' end
  return extra.allow_failure and 'excused' or 'failed'
end

---@param task Task
---@param counter 'dead'|'stuck'|'failed_dependencies'|'needless_dependencies'
---@param change integer
function fates.add(task, counter, change)
  local count = (task.extra[counter] or 0) + change
  task.extra[counter], budget.spent = count ~= 0 and count or nil, budget.spent + 1
  records.touch(task)
end

---Counts a dependency of some fate in, or out.
---@param task Task
---@param fate Fate
---@param sign integer or how many
---@return integer waits the change to pass to `dependencies.shift`
---@return integer dead likewise
function fates.count_dependency(task, fate, sign)
  local rule = task.extra.run_when
  if rule == 'failed' and HAS_FAILED[fate] then fates.add(task, 'failed_dependencies', sign) end
  if rule then return fate == 'open' and sign or 0, 0 end
  if fate == 'needless' then fates.add(task, 'needless_dependencies', sign) end
  return RELEASES[fate] and 0 or sign, IS_DEAD_END[fate] and sign or 0
end

---@param parent Task|false
---@return integer waits what a child counts on its account
---@return integer dead
function fates.inherited(parent)
  if not parent or parent.waits == 0 then return 0, 0 end
  return 1, fates.can_never_start(parent) and 1 or 0
end

---@param container Task
---@param fate Fate
---@param sign 1|-1
function fates.count_child(container, fate, sign)
  if IS_STUCK[fate] then fates.add(container, 'stuck', sign) end
end

return fates
