-- What attaches to events, such as checks, permits and hooks. Each is a module's field `follower`.
-- Plans that use none of them pay nothing.
local call = require('runtime.call')

---@class Follower
---@field options? string[] It is told of tasks that have one of these fields in `extra`, once for each. With none, it
---is told of every task, but only in a workspace that has some automation.
---Is called once the task has its new state. Besides the events of events.lua, there are `split`, `block`,
---`unblock` where no `offer` follows, and `fate`, with which `from` is the fate that it had.
---@field after fun(task: Task, event: string, from: string, actor: Actor)

local followers = {}

---@type Follower[], table<string, Follower>
local of_every_task, by_option = {}, {}

---@param follower Follower
function followers.add(follower)
  if not follower.options then table.insert(of_every_task, follower) end
  for _, option in ipairs(follower.options or {}) do
    by_option[option] = follower
  end
end

---@param task Task
---@param event string
---@param from string
---@param actor Actor
function followers.tell(task, event, from, actor)
  local found
  for option in pairs(task.extra) do -- which a follower may add to, so none is called yet
    if by_option[option] then
      found = found or {}
      found[#found + 1] = by_option[option]
    end
  end
  for i = 1, found and #found or 0 do
    found[i].after(task, event, from, actor)
  end
  for i = 1, call.automation and #of_every_task or 0 do
    of_every_task[i].after(task, event, from, actor)
  end
end

return followers
