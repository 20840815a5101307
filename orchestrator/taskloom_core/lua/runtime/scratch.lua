-- What an operation notes for itself, such as the tasks that it has visited. It lasts as long as the operation.
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')

local scratch = {}

---@param kind string
---@param id string
---@return Value
function scratch.marked(kind, id) return hashes.get('scratch', kind .. id) end

---@param kind string
---@param id string
---@param value? string
---@return boolean is_new
function scratch.mark(kind, id, value)
  if hashes.get('scratch', kind .. id) then return false end
  hashes.set('scratch', kind .. id, value or '1')
  return true
end

---Marks a task, and adds it to the list `kind` in the hash `scratch`.
---@param kind string
---@param id string
---@return boolean is_new
function scratch.collect(kind, id)
  if not scratch.mark(kind, id) then return false end
  id_lists.append('scratch', kind, id)
  return true
end

return scratch
