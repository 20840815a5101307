-- The states, and what each means. Code asks for a property, as in `states.has_started[task.state]`.

---@alias State 'pending'|'scheduled'|'ready'|'running'|'verifying'|'completed'|'failed'|'cancelled'|'skipped'|'deleted'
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

local NAMES = { 'pending', 'scheduled', 'ready', 'running', 'verifying', 'completed', 'failed', 'cancelled', 'skipped' }

return {
  set = set,
  ---Those that a stored task can be in.
  NAMES = NAMES,
  all = set('deleted', unpack(NAMES)),
  ---Nothing but time stands between it and being taken.
  is_offered = set('scheduled', 'ready'),
  ---Work has been done on it, so what it depends on can't be taken away.
  has_started = set('running', 'verifying', 'completed', 'failed'),
  ---Its work is done, and its result can be read.
  has_result = set('verifying', 'completed'),
  ---It stays as it is until someone retries or resets it.
  has_ended = set('completed', 'failed', 'cancelled', 'skipped'),
  ---It has ended without success.
  is_stopped = set('failed', 'cancelled'),
  ---Nobody is to work on it, so it can't be overdue.
  is_closed = set('completed', 'cancelled', 'skipped', 'deleted'),
}
