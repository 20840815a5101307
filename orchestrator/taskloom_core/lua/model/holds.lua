-- A task is offered when nothing holds it. Each kind of hold is one file in holds/, whose module has a field `hold`.
-- It names the `option` or the `text` that it depends on, and is asked again when that is edited.
local records = require('model.records')

---@class Hold
---@field name string
---@field rank? number Holds are asked in this order, lowest first. The default is 50.
---@field option? string It is asked only about tasks that have this field in `extra`, so others pay nothing for it.
---@field text? string It goes by this text of a task or of its containers, so it is asked about every task.
---Holds a task that is about to be ready, if it must: `scheduled` until a time, or `pending` until `gate.reconsider`.
---The task still has its old state.
---@field place fun(task: Task): State?, integer?
---@field release? fun(task: Task) A task that it kept pending no longer is, for whatever reason. Undoes what `place` arranged.
---@field explain fun(task: Task): string Why it is held, and the way out, as it would follow "t7 can't start: ".
---@field expire? fun(task: Task) The time has come that `place` gave with `pending`.
---@field on_fate? FateWatcher

---@alias FateWatcher fun(task: Task, before: Fate, fate: Fate, actor: Actor) Any task's fate has changed.

local holds = {
  ---@type FateWatcher[]
  fate_watchers = {},
  ---@type table<string, true> the texts that some hold goes by
  texts = {},
  asks_every_task = false,
}

---@type Hold[], table<string, Hold>
local kinds, by_name = {}, {}

---@param found Hold[]
function holds.use(found)
  kinds = found
  table.sort(kinds, function(one, other)
    local difference = (one.rank or 50) - (other.rank or 50)
    return difference < 0 or difference == 0 and one.name < other.name
  end)
  for _, hold in ipairs(kinds) do
    by_name[hold.name] = hold
    if hold.text then
      holds.texts[hold.text], holds.asks_every_task = true, true
    end
    holds.fate_watchers[#holds.fate_watchers + 1] = hold.on_fate
  end
end

---Whether some hold depends on this field of a task's `extra`.
---@param option string
---@return boolean
function holds.depend_on_option(option)
  for _, hold in ipairs(kinds) do
    if hold.option == option then return true end
  end
  return false
end

---@param task Task
function holds.release(task)
  local hold = by_name[task.extra.held_by or '']
  task.extra.held_by = nil
  records.touch(task)
  if hold and hold.release then hold.release(task) end
end

---@param task Task
function holds.expire(task) by_name[task.extra.held_by].expire(task) end

---Where a task that is about to be ready goes.
---@param task Task
---@param except? string a kind not to ask
---@return State state
---@return integer? due
function holds.place(task, except)
  for _, hold in ipairs(kinds) do
    if hold.name ~= except and (not hold.option or task.extra[hold.option]) then
      local state, due = hold.place(task)
      -- A task with `waits` needs no note of what holds it.
      if state == 'pending' and task.waits == 0 then task.extra.held_by = hold.name end
      if state then return state, due end
    end
  end
  return 'ready'
end

---@param task Task
---@return string?
function holds.explain(task)
  local name = task.waits > 0 and 'dependencies' or task.state == 'scheduled' and 'time' or task.extra.held_by
  return name and by_name[name] and by_name[name].explain(task) or nil
end

return holds
