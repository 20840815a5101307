-- The workspace's event stream: one entry for each call that changed something that people can see.
--
--   tasks    "7:ready 8:deleted "
--   groups   the ids of the roots of those tasks, or a topic
--   offered  "1", only when a task became ready for agents
local direct = require('runtime.direct')
local keys = require('runtime.keys')

local event_stream = { operations = {}, reads = {} }

local KEPT = '1000'

---@type string[]?
local topics

function event_stream.open() topics = nil end

---Tells listeners of a change to something that is not a task.
---@param topic string
function event_stream.announce(topic)
  topics = topics or {}
  topics[#topics + 1] = topic
end

---@return boolean
function event_stream.has_topics() return topics ~= nil end

---Only the commit may call this.
---@param changes string
---@param roots string
---@param is_offered boolean
function event_stream.write(changes, roots, is_offered)
  if topics then roots = (roots == '' and '' or roots .. ' ') .. table.concat(topics, ' ') end
  if roots == '' then return end
  if is_offered then
    redis.call('XADD', keys.named.events, 'MAXLEN', '~', KEPT, '*', 'tasks', changes, 'groups', roots, 'offered', '1')
  else
    redis.call('XADD', keys.named.events, 'MAXLEN', '~', KEPT, '*', 'tasks', changes, 'groups', roots)
  end
end

---@return string id
function event_stream.latest()
  local last = direct.call('XREVRANGE', keys.named.events, '+', '-', 'COUNT', '1')[1]
  return last and last[1] or '0-0'
end

---In: topic.
---@type Operation
event_stream.operations.announce = {
  is_concurrent = true,
  phases = { function(args) event_stream.announce(args.topic) end },
}

---@return {id: string}
function event_stream.reads.latest_event() return { id = event_stream.latest() } end

return event_stream
