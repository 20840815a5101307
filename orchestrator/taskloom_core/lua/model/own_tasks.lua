-- Tasks that the engine makes: checks, questions and hooks. They are in no group, so they count towards none.
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local numbers = require('runtime.numbers')
local records = require('model.records')
local texts = require('model.texts')

local own_tasks = {}

---@param fields table<string, Value> its texts
---@param priority integer
---@param handler string
---@param extra Extra
---@return Task
function own_tasks.create(fields, priority, handler, extra)
  local id = numbers.text(hashes.counter('last_id') + 1)
  hashes.set('meta', 'last_id', id)
  local task = records.create(id, priority, handler, extra)
  texts.set(task, fields)
  gate.offer(task)
  return task
end

return own_tasks
