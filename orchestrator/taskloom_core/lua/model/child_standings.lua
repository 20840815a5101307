-- What a task means to its container. A container counts its children by standing, and its own follows from that.
--
-- Most standings are the state of that name. `ready` can move and has not started, `running` can move and has started,
-- and `paused` has started and waits for something outside itself.

---@alias Standing 'pending'|'ready'|'running'|'paused'|'failed'|'completed'|'cancelled'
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
}

---@param container Task
---@return boolean
function child_standings.are_children_done(container)
  local counts = container.counts or {}
  local open = counts.running + counts.pending + counts.ready + counts.paused + counts.failed
  return open == 0 and (counts.completed > 0 or container.extra.closed == true) and not container.extra.reopened
end

---@param task Task
---@return Standing
function child_standings.of(task)
  local counts, extra = task.counts, task.extra
  if not counts then
    return child_standings.OF_LEAF[task.state] or (task.attempts > 0 and 'running' or 'ready')
  elseif extra.cancelled then
    return 'cancelled'
  elseif counts.running > 0 then
    return 'running'
  elseif child_standings.are_children_done(task) then
    if not extra.verify or extra.verdict == 'verified' then return 'completed' end
    return extra.verdict == 'failed' and 'failed' or 'running'
  end
  local has_started = counts.paused + counts.failed + counts.completed + task.attempts > 0
  if counts.ready > 0 then return has_started and 'running' or 'ready' end
  if counts.failed > 0 then return 'failed' end
  if counts.pending + counts.paused + counts.completed == 0 and counts.cancelled > 0 and not extra.reopened then
    return 'cancelled'
  end
  return has_started and 'paused' or 'pending'
end

---The state that a container's children give it.
---@param container Task
---@return State
function child_standings.state_of(container)
  local standing = container.standing
  if standing == 'running' and child_standings.are_children_done(container) then return 'verifying' end
  if standing == 'paused' and container.waits == 0 then return 'running' end
  if standing == 'paused' or standing == 'ready' then return 'pending' end
  return standing --[[@as State]]
end

return child_standings
