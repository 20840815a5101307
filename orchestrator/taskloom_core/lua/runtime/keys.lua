-- The workspace's keys by name, as in `keys.tasks`. docs/architecture.md has a map of them.
-- The engine makes every key of a workspace from one prefix, so a hash tag in that would keep them together.

---@class Keys
---@field [string] string
local keys = {}

local prefix, current = '', nil

setmetatable(keys, {
  __index = function(_, name)
    local key = prefix .. name
    keys[name] = key
    return key
  end,
})

local workspace_keys = { named = keys, WORKSPACES = 'taskloom-workspaces' }

---@param workspace string
function workspace_keys.open(workspace)
  if workspace == current then return end
  current, prefix = workspace, 'taskloom:' .. workspace .. ':'
  for name in pairs(keys) do
    keys[name] = nil
  end
end

---The key of one of many things of a kind, such as a task's history.
---@param kind string
---@param name string
---@return string
function workspace_keys.of(kind, name) return prefix .. kind .. ':' .. name end

return workspace_keys
