-- Holds a task while it, or a container above it, is tagged `frozen`. It is not shipped: test_trial_hold.py adds it to
-- a copy of lua/model/holds/.
local gate = require('model.gate')
local records = require('model.records')
local task_views = require('reads.task_views')
local texts = require('model.texts')
local walks = require('model.walks')

local frozen = { operations = {} }

local TAG = 'frozen'

---The nearest task that has the tag, from this one upward.
---@param task Task|false
---@return Task|false
local function tagged(task)
  while task do
    for _, tag in ipairs(texts.tags(task.id)) do
      if tag == TAG then return task end
    end
    task = records.parent(task)
  end
  return false
end

---@type Hold
frozen.hold = {
  name = 'frozen',
  text = 'tags',
  place = function(task) return tagged(task) and 'pending' or nil end,
  explain = function(task) return 'it is frozen. Thaw t' .. (tagged(task) or task).id .. ' first.' end,
}

---@param task Task
function frozen.reconsider(task)
  if task.extra.held_by == frozen.hold.name then gate.reconsider(task) end
  walks.each('children', task.id, frozen.reconsider)
end

---@type Phase
local function thaw(args, outcome)
  local task, kept = records.get(args.id), {}
  outcome.id = args.id
  for _, tag in ipairs(texts.tags(task.id)) do
    if tag ~= TAG then kept[#kept + 1] = tag end
  end
  texts.unindex_tags(task)
  texts.set(task, { tags = kept[1] and cjson.encode(kept) or false })
  texts.index_tags(task)
  records.announce(task)
  frozen.reconsider(task)
end

---In: id. Takes the tag off, and offers whatever that held. Out: the task.
---@type Operation
frozen.operations.thaw = { phases = { thaw }, reply = task_views.change }

return frozen
