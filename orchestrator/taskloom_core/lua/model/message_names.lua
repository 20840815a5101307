-- Names tasks in messages.
local hashes = require('runtime.hashes')

local message_names = {}

---The start of a text's first line, cut between UTF-8 characters.
---@param text string
---@param bytes integer
---@return string
function message_names.brief(text, bytes)
  local line = string.match(string.sub(text, 1, bytes + 1), '^[^\n]*')
  if #line <= bytes then return line end
  return string.gsub(line, '[%z\1-\127\192-\255][\128-\191]*$', '') .. '...'
end

---@param task Task
---@return string # such as `t7 "Deploy"`
function message_names.of(task)
  return 't' .. task.id .. ' "' .. message_names.brief(hashes.get('title', task.id) or '', 80) .. '"'
end

return message_names
