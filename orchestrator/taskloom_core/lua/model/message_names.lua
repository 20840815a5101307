-- Names tasks in messages.
local hashes = require('runtime.hashes')

local message_names = {}

---The start of a text, cut between UTF-8 characters.
---@param text string
---@param bytes integer
---@return string
function message_names.cut(text, bytes)
  if #text <= bytes then return text end
  return string.gsub(string.sub(text, 1, bytes + 1), '[%z\1-\127\192-\255][\128-\191]*$', '') .. '...'
end

---The same of its first line.
---@param text string
---@param bytes integer
---@return string
function message_names.brief(text, bytes)
  return message_names.cut(string.match(string.sub(text, 1, bytes + 1), '^[^\n]*'), bytes)
end

---@param task Task
---@return string # such as `t7 "Deploy"`
function message_names.of(task)
  return 't' .. task.id .. ' "' .. message_names.brief(hashes.get('title', task.id) or '', 80) .. '"'
end

return message_names
