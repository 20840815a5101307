---@meta constants
-- What store/lua_loader.py hands to the engine as `require('constants')`.

---@class Constants
---@field LIBRARY string this library's name
---@field FILES [string, integer][] each file's path, and the line of the assembled source after which it begins
---@field FIRST_LINE integer what Redis adds to those lines
---@field RQ_PREFIX string
---@field TICKET_DATA string the pickled call that every ticket has
---@field FAILURE string a failed ticket's traceback, as RQ stores it
---@field TEXTS string[] the hashes that hold tasks' texts
---@field RARE_TEXTS [string, string][] more of them, each with the field of `extra` without which a task has none
---@field LANES string[] those of the index by state, in the order of their scores
---@field LANE_WIDTH integer how many scores each has
---@field MOST_DEPTH integer
---@field MOST_NOTES integer
---@field MOST_NOTE_BYTES integer
---@field MOST_INHERITED integer
---@field KEPT_ATTEMPTS integer
---@field DEFAULT_ATTEMPTS integer
---@field DEFAULT_ROUNDS integer
---@field KEPT_FEEDBACK integer
---@field MOST_SIGNALS integer
---@field MOST_SIGNAL_BYTES integer
local constants

return constants
