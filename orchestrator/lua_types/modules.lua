---@meta modules
-- What store/lua_loader.py hands to the engine as `require('modules')`: every module, by its name.

---@type table<string, table>
local modules

return modules
