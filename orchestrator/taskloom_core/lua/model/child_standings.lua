-- What a task means to its container. A container counts its children by standing, and its own follows from that.
--
-- Most standings are the state of that name. `ready` can move and has not started, `running` can move and has started,
-- and `paused` has started and waits for something outside itself. An allowed failure counts as completed.

---@alias Standing 'pending'|'ready'|'running'|'paused'|'failed'|'completed'|'cancelled'|'skipped'
---@alias Counts table<Standing, integer>

local child_standings = {}

---A ready or scheduled task has none here, since that depends on whether it has been tried.
---@type table<State, Standing>
child_standings.OF_LEAF = {
  pending = 'pending',
  running = 'running',
  verifying = 'running',
  completed = 'completed',
  failed = 'failed',
  cancelled = 'cancelled',
  skipped = 'skipped',
}

---@param container Task
---@return boolean
function child_standings.are_children_done(container)
  local counts, extra = container.counts or {}, container.extra
  if counts.running + counts.pending + counts.ready + counts.paused + counts.failed > 0 or extra.reopened then
    return false
  end
  -- Children can be skipped while their container is still blocked.
  local is_all_skipped = counts.skipped > 0 and (container.waits == 0 or extra.verdict ~= nil)
  return extra.closed == true or counts.cancelled == 0 and (counts.completed > 0 or is_all_skipped)
end

---Whether its children are done, and it has yet to pass its check.
---@param container Task
---@return boolean
function child_standings.awaits_check(container)
  local extra = container.extra
  local is_unchecked = extra.check ~= nil and not (extra.checked or extra.cancelled or extra.skipped)
  return is_unchecked and child_standings.are_children_done(container)
end

---@param container Task
---@return Standing
local function of_container(container)
  local counts, extra = container.counts or {}, container.extra
  if extra.skipped then return 'skipped' end
  if counts.running > 0 then return 'running' end
  if extra.cancelled then -- what is still open in it has been spared
    return counts.ready > 0 and 'running' or counts.pending + counts.paused > 0 and 'paused' or 'cancelled'
  end
  if child_standings.are_children_done(container) then
    if extra.check and extra.checked ~= 'passed' then return extra.checked and 'failed' or 'running' end
    if not extra.verify or extra.verdict == 'verified' then return 'completed' end
    return extra.verdict == 'failed' and 'failed' or 'running'
  end
  local has_started = counts.paused + counts.failed + counts.completed + container.attempts > 0
  if counts.ready > 0 then return has_started and 'running' or 'ready' end
  if counts.failed > 0 then return 'failed' end
  if counts.pending + counts.paused == 0 and counts.cancelled > 0 and not extra.reopened then return 'cancelled' end
  return has_started and 'paused' or 'pending'
end

---@param task Task
---@return Standing
function child_standings.of(task)
  local extra = task.extra
  -- What a hold keeps pending will move without anyone's mending it.
  local standing = task.counts and of_container(task)
    or not (extra.held_by and task.state == 'pending') and child_standings.OF_LEAF[task.state]
    or (task.attempts > 0 and 'running' or 'ready')
  return standing == 'failed' and extra.fate == 'excused' and 'completed' or standing
end

---The state that a container's children give it.
---@param container Task
---@return State
function child_standings.state_of(container)
  local standing = of_container(container)
  if standing == 'running' and child_standings.are_children_done(container) then
    return child_standings.awaits_check(container) and 'running' or 'verifying'
  end
  if standing == 'paused' and container.waits == 0 then return 'running' end
  if standing == 'paused' or standing == 'ready' then return 'pending' end
  return standing --[[@as State]]
end

return child_standings
