-- Makes a hook's task in the same operation as its event. What a task was before the operation is compared with what it
-- is at the close, so that one event makes one task.
local blockers = require('model.blockers')
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local fates = require('model.fates')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local own_tasks = require('model.own_tasks')
local records = require('model.records')
local scratch = require('runtime.scratch')

local hooks = {}

local MOST_ERROR_BYTES = 2000

---@param task Task
---@return string? # what a person is needed for
local function need_of(task)
  if task.state == 'verifying' then return 'verdict' end
  if task.state ~= 'ready' or task.extra.assignee ~= 'human' then return nil end
  return task.extra.is_question and 'question' or 'task'
end

---@param top Task a main task, or a task in no group
---@return Task? # one whose failure or cancel has stopped it
local function cause_of(top)
  local task = top
  for _ = 1, 100 do
    if task.state == 'cancelled' or task.state == 'failed' and task.extra.erred then return task end
    local behind = task.waits > 0 and blockers.of(task, 1) or blockers.open_children(task, 50)
    local chosen = behind[1]
    for _, other in ipairs(behind) do
      if other.state == 'failed' then chosen = other end
    end
    if not chosen then return nil end
    task = chosen
  end
  return nil
end

---@param name 'failed'|'needs_person'|'completed'
---@param task Task
---@param event table
local function set_off(name, task, event)
  local settings, main = call.automation, records.get(task.root)
  local handler = settings and settings.hooks and settings.hooks[name]
  if not settings or not handler or main.extra.is_hook or main.extra.checks then return end
  event.hook, event.workspace, event.taskId, event.groupId = name, call.workspace, 't' .. task.id, main.extra.group
  local asker = task.extra.asked_by and records.find(task.extra.asked_by)
  if asker then
    event.askedBy, event.groupId = 't' .. asker.id, records.get(asker.root).extra.group
  end
  event.title = hashes.get('title', task.id) or nil
  local fields =
    { title = 'Hook ' .. name .. ' for ' .. message_names.of(task), params = cjson.encode({ event = event }) }
  own_tasks.create(fields, 1, handler, { is_hook = true, checkout = settings.checkout })
end

---@param id string
---@param before Fate
function hooks.tell_ending(id, before)
  local top = records.find(id)
  if not top or top.extra.is_question or fates.told(top) == before then return end
  if top.state == 'completed' then
    set_off('completed', top, { outcome = 'completed' })
  elseif fates.is_dead_end(top) and top.state ~= 'cancelled' and top.state ~= 'skipped' then
    local cause = cause_of(top)
    local problem = cause and hashes.get('error', cause.id)
    set_off('failed', top, {
      outcome = top.state == 'failed' and 'failed' or 'stalled',
      causeId = cause and 't' .. cause.id,
      error = problem and message_names.cut(problem, MOST_ERROR_BYTES) or nil,
    })
  end
end

---@param id string
---@param before string its state
function hooks.tell_need(id, before)
  local task = records.find(id)
  local need = task and task.state ~= before and need_of(task)
  if task and need then set_off('needs_person', task, { need = need }) end
end

---For a task that an edit is giving to a person.
---@param task Task
function hooks.note_assignment(task)
  if scratch.mark('need:', task.id) then continuations.at_close('tell', hooks.tell_need, task.id, 'pending') end
end

---@type Follower
hooks.follower = {
  after = function(task, event, from)
    if not (call.automation and call.automation.hooks) or continuations.run.args.restoring then return end
    if event == 'fate' then
      if task.parent == '' and scratch.mark('ending:', task.id) then
        continuations.at_close('tell', hooks.tell_ending, task.id, from)
      end
    elseif (task.extra.assignee == 'human' or task.extra.verify) and scratch.mark('need:', task.id) then
      continuations.at_close('tell', hooks.tell_need, task.id, from)
    end
  end,
}

return hooks
