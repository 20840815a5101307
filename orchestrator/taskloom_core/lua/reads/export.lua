-- Reads a workspace for an export, and says what has changed meanwhile.
local budget = require('runtime.budget')
local direct = require('runtime.direct')
local event_stream = require('runtime.event_stream')
local group_signals = require('model.group_signals')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local numbers = require('runtime.numbers')
local records = require('model.records')
local task_views = require('reads.task_views')

local export = { reads = {} }

local EVENTS_A_READ, CHANGES_A_CALL = 100, 20000

---Calls `note` for each task that has changed since the reply's event, and moves that on.
---@param reply table
---@param most integer
---@param note fun(id: string, state: State)
local function follow_events(reply, most, note)
  local key, count = keys.named.events, 0
  local oldest = direct.call('XRANGE', key, '-', reply.event, 'COUNT', 1)[1]
  -- The stream is trimmed from its start, and never to as few entries as one read takes.
  reply.missed = not oldest and (reply.event ~= '0-0' or direct.call('XLEN', key) > EVENTS_A_READ) or nil
  repeat
    local entries = direct.call('XRANGE', key, '(' .. reply.event, '+', 'COUNT', EVENTS_A_READ)
    for _, entry in ipairs(entries) do
      if count > most then
        reply.behind = true
        return
      end
      reply.event = entry[1]
      for id, state in string.gmatch(entry[2][2], '(%d+):(%a+)') do
        count = count + 1
        note(id, state)
      end
    end
  until #entries < EVENTS_A_READ
end

---@param reply table
---@param task Task
local function add_task(reply, task)
  local view = task_views.whole(task, true)
  view.signals = task.extra.signals and group_signals.all(task)
  view.fingerprint = task.extra.group and hashes.get('fingerprints', task.id) or nil
  reply.tasks[#reply.tasks + 1] = view
end

---@param reply table
---@param number integer
local function add_tasks_below(reply, number)
  while number > 1 and not budget.is_spent(reply.tasks[1] and -budget.limit / 2 or 2000) do
    number = number - 1
    local task = records.find(numbers.text(number))
    if task then add_task(reply, task) end
  end
  reply.before = number
end

---In: after, the event up to which the caller knows of changes. Then either before, for tasks with lower ids, or ids
---and effort (a multiple of the budget), for those tasks and all that have changed.
---Out: whole tasks; the ids that are gone, and that are stale (changed, and not in this reply); event and before, to go
---on from; behind, if there are more events; and missed, if some have been trimmed away.
function export.reads.export(args)
  local reply = {
    tasks = {},
    gone = {},
    stale = {},
    last_id = hashes.counter('last_id'),
    event = args.after or event_stream.latest(),
  }
  local before, effort, wanted, seen = args.before or reply.last_id + 1, args.effort or 1, {}, {}
  ---@param id string
  ---@param state? State
  local function want(id, state)
    -- A task that has yet to be read needs no mention, unless it has gone and so never will be.
    if seen[id] or not args.ids and tonumber(id) < before and state ~= 'deleted' then return end
    seen[id], wanted[#wanted + 1] = true, id
  end
  for _, id in ipairs(args.ids or {}) do
    want(id)
  end
  if args.after then follow_events(reply, CHANGES_A_CALL * effort, want) end
  if not args.ids then
    reply.stale = wanted
    add_tasks_below(reply, before)
    return reply
  end
  for i, id in ipairs(wanted) do
    local has_room = i == 1 or not budget.is_spent(budget.limit * (effort / 2 - 1))
    local task = has_room and records.find(id)
    if task then
      add_task(reply, task)
      if task.parent ~= '' then want(task.parent) end -- gaining a subtask makes no event of its own
    else
      table.insert(has_room and reply.gone or reply.stale, id)
    end
  end
  return reply
end

return export
