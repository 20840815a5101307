-- The rules between a task's options, for a task that is new or has been edited.
local call = require('runtime.call')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')

local task_options = {}

---A verdict needs a method, so one that is asked of a person gets one.
---@param task Task
function task_options.complete(task)
  if not task.extra.verifier or task.extra.verify then return end
  task.extra.verify = true
  hashes.set('method', task.id, 'A person approves it.')
end

---Refuses an edit whose options can't go together. Python checks a new task's.
---@param task Task
---@param args table those of `update`
---@param is_in_group boolean once it has been edited
function task_options.check_edit(task, args, is_in_group)
  local more, extra = args.more or {}, task.extra
  ---@param name string
  ---@return any
  local function edited(name)
    if more[name] == nil then return extra[name] end
    return more[name] or nil
  end
  local has_handler, signal, problem = (args.handler or task.handler) ~= '', edited('signal'), nil
  if has_handler and (edited('assignee') or signal) then
    problem = "can't both name a handler and have " .. (signal and 'waitFor' or 'an assignee')
  elseif signal and (edited('assignee') or edited('check') or task.counts) then
    problem = "can't wait for a signal and also have an assignee, a check or subtasks"
  elseif signal and not is_in_group then
    problem = 'must be in a group to wait for a signal'
  elseif task.counts and more.assignee and more.assignee ~= extra.assignee then
    problem = 'has subtasks, so give the assignee to those'
  elseif signal ~= extra.signal and (task.state == 'running' or task.state == 'verifying') then
    problem = "has started, so its waitFor can't change"
  end
  local check = args.texts and args.texts.check
  local is_past_check = extra.held_by == 'check' or task.state == 'verifying' or task.state == 'completed'
  if check ~= nil and check ~= hashes.get('check', task.id) and (is_past_check or task.counts and extra.verdict) then
    problem = "has been reported done, so its check can't change. Reset it first"
  end
  if problem then call.refuse('conflict', message_names.of(task) .. ' ' .. problem .. '.') end
end

return task_options
