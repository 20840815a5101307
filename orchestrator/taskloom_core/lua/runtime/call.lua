-- What one call knows from the start: the time, and the workspace's settings in `meta`.
local budget = require('runtime.budget')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')

---@class Limit
---@field concurrency? integer
---@field per_minute? integer
---@field shared? SharedLimit[] those that it shares with other handlers, or that go by a param, in the order of taking

---@class SharedLimit
---@field name string
---@field by? string
---@field concurrency? integer
---@field per_minute? integer

---@class Automation What most workspaces don't use.
---@field tracks_fates? true see model/fates.lua
---@field hooks? table<'failed'|'needs_person'|'completed', string> handlers
---@field checkout? string the one in which hooks run
---@field retention? {completed?: integer, failed?: integer}
---@field has_schedules? true

---@class Call
---@field workspace string
---@field now integer milliseconds, by Redis's clock
---@field clock string the same, as text
---@field format? integer nil until the workspace is first written to
---@field is_migrating boolean
---@field suspended string|false the wide operation that is under way, as JSON
---@field limits table<string, Limit> by handler
---@field aside string|false the routes on which tickets wait for other checkouts
---@field rq_prefix string|false
---@field latest integer about the latest time at which a task changed
---@field automation Automation|false
---@field tracks_fates boolean
---@field has_stopping string|false see model/stopping.lua
---@field overfull string|false whether Redis is well past its maxmemory
local call = { FORMAT = 2 }

local NO_LIMITS = {}
local key, redis_call = keys.named, redis.call

---Ends the call. Its buffered writes are dropped, so it must come before any write through direct.lua.
---@param kind 'invalid'|'cycle'|'not_found'|'conflict'|'blocked'|'stale_claim'|'store'|'stuck'
---@param message string
function call.refuse(kind, message) error({ refusal = kind, message = message }, 0) end

---@param workspace string
function call.open(workspace)
  keys.open(workspace)
  local meta = redis_call(
    'HMGET',
    key.meta,
    'format',
    'skew',
    'budget',
    'operation',
    'limits',
    'aside',
    'rq_prefix',
    'latest',
    'overfull',
    'migrating',
    'automation',
    'stopping'
  )
  local time = redis_call('TIME')
  local microseconds = time[2] + 0
  local now = time[1] * 1000 + (microseconds - microseconds % 1000) / 1000 + (meta[2] or 0)
  if now ~= call.now then
    call.now, call.clock = now, numbers.text(now)
  end
  call.workspace, call.format = workspace, meta[1] and meta[1] + 0 or nil
  call.suspended, call.aside, call.rq_prefix, call.overfull = meta[4], meta[6], meta[7], meta[9]
  call.limits, call.latest = meta[5] and cjson.decode(meta[5]) or NO_LIMITS, meta[8] and meta[8] + 0 or 0
  call.automation = meta[11] and cjson.decode(meta[11])
  call.tracks_fates = meta[11] and call.automation.tracks_fates or false
  call.has_stopping = meta[12]
  call.is_migrating = call.format == 1 or meta[10] ~= false
  budget.spent, budget.limit = 0, meta[3] and meta[3] + 0 or budget.DEFAULT
  if (call.format or 0) > call.FORMAT then
    call.refuse(
      'store',
      string.format(
        'Workspace "%s" is stored in format %d, and this Taskloom reads up to format %d. Upgrade Taskloom.',
        workspace,
        call.format,
        call.FORMAT
      )
    )
  end
end

return call
