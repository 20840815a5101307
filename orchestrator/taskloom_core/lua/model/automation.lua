-- Changes the workspace's `automation` in `meta`, and starts the tracking of fates.
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local records = require('model.records')
local state_index = require('model.state_index')

local automation = {}

local A_STEP = 200

---@param name 'tracks_fates'|'hooks'|'checkout'|'retention'|'has_schedules'
---@param value any
function automation.set(name, value)
  local settings = call.automation or {}
  if settings[name] == nil and value == nil then return end
  settings[name] = value
  call.automation, call.tracks_fates = next(settings) ~= nil and settings, settings.tracks_fates or false
  hashes.set('meta', 'automation', call.automation and cjson.encode(settings))
end

---@param after? string
function automation.review_stopped(after)
  local members = state_index.range({ 'failed', 'failed:container', 'cancelled' }, nil, A_STEP, after)
  if members[A_STEP] then continuations.push(automation.review_stopped, members[A_STEP]) end
  for _, id in ipairs(state_index.ids(members)) do
    gate.follow_fate(records.get(id))
  end
end

---For a phase of its own, before the one that needs fates.
function automation.track_fates()
  if call.tracks_fates then return end
  automation.set('tracks_fates', true)
  automation.review_stopped()
end

return automation
