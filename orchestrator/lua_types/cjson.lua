---@meta _
-- The `cjson` global that Redis 7 and Valkey give a function.

---@class cjson
---@field null lightuserdata What JSON's null decodes to.
cjson = {}

---@param value any
---@return string
function cjson.encode(value) end

---@param text string
---@return any
function cjson.decode(text) end
