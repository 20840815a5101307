-- The states, and what each means. Code asks for a property, as in `states.has_started[task.state]`.

---@alias State 'pending'|'scheduled'|'ready'|'running'|'verifying'|'completed'|'failed'|'cancelled'|'deleted'
---@alias States table<State, true>

---@param ... State
---@return States
local function set(...)
  local members = {}
  for _, state in ipairs({ ... }) do
    members[state] = true
  end
  return members
end

return {
  set = set,
  ---Those that a stored task can be in.
  NAMES = { 'pending', 'scheduled', 'ready', 'running', 'verifying', 'completed', 'failed', 'cancelled' },
  all = set('pending', 'scheduled', 'ready', 'running', 'verifying', 'completed', 'failed', 'cancelled', 'deleted'),
  ---Nothing but time stands between it and being taken.
  is_offered = set('scheduled', 'ready'),
  ---Work has been done on it, so what it depends on can't be taken away.
  has_started = set('running', 'verifying', 'completed', 'failed'),
  ---Its work is done, and its result can be read.
  has_result = set('verifying', 'completed'),
  ---It stays as it is until someone retries or resets it.
  has_ended = set('completed', 'failed', 'cancelled'),
  ---It has ended without success.
  is_stopped = set('failed', 'cancelled'),
  ---It needs no more work, so its container does not wait for it and it can't be overdue.
  is_closed = set('completed', 'cancelled', 'deleted'),
  releases_dependents = set('completed'),
}
