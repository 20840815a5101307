-- What checks, verdicts and answers have said of a task, for whoever takes it next.
local call = require('runtime.call')
local constants = require('constants')
local hashes = require('runtime.hashes')

local feedback = {}

---@param task Task
---@param entry {kind: 'check'|'verdict'|'answer', by: string, text: string, question?: string, at?: integer}
function feedback.add(task, entry)
  local entries = task.extra.feedback and hashes.decode('feedback', task.id) or {}
  entry.at, entries[#entries + 1], task.extra.feedback = call.now, entry, true
  if #entries > constants.KEPT_FEEDBACK then table.remove(entries, 1) end
  hashes.set('feedback', task.id, cjson.encode(entries))
end

return feedback
