---@meta _
-- The `redis` global that Redis 7 and Valkey give a function.

---@class redis
---@field LOG_DEBUG integer
---@field LOG_VERBOSE integer
---@field LOG_NOTICE integer
---@field LOG_WARNING integer
redis = {}

---Runs a command, and raises its error. A missing value comes back as `false`.
---@param command string
---@param ... string|number
---@return any
function redis.call(command, ...) end

---Runs a command, and returns its error as `{ err = message }`.
---@param command string
---@param ... string|number
---@return any
function redis.pcall(command, ...) end

---@param message string
---@return { err: string }
function redis.error_reply(message) end

---@param status string
---@return { ok: string }
function redis.status_reply(status) end

---@param text string
---@return string
function redis.sha1hex(text) end

---@param level integer
---@param message string
function redis.log(level, message) end

---@alias redis.Callback fun(keys: string[], args: string[]): any
---@alias redis.Flag 'no-writes'|'allow-oom'|'allow-stale'|'no-cluster'|'allow-cross-slot-keys'

---@class redis.Function
---@field function_name string
---@field callback redis.Callback
---@field flags? redis.Flag[]
---@field description? string

---Works only while the library loads.
---@param name string
---@param callback redis.Callback
---@overload fun(definition: redis.Function)
function redis.register_function(name, callback) end
