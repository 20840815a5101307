-- Holds work that has been reported done until its check has passed. Meanwhile it is running, and nobody's.
--
-- The check is a task of its own, so that it has a ticket, a lease and limits like any other. It is deleted when it
-- has ended or is no longer wanted, and the checked task's history keeps what it found.
local checkouts = require('model.checkouts')
local child_standings = require('model.child_standings')
local continuations = require('runtime.continuations')
local delete = require('ops.delete')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local holds = require('model.holds')
local message_names = require('model.message_names')
local own_tasks = require('model.own_tasks')
local records = require('model.records')
local states = require('model.states')

local check = {}

---@param task Task
---@param reporter? Checkout
function check.begin(task, reporter)
  local extra = task.extra
  local settings = {
    checks = task.id,
    checkout = checkouts.register(reporter) or checkouts.of(task),
    timeout = extra.check_timeout,
  }
  local fields = { title = 'Check of ' .. message_names.of(task), params = hashes.get('check_params', task.id) }
  extra.held_by, extra.check_task = 'check', own_tasks.create(fields, task.priority, extra.check, settings).id
  records.announce(task)
end

---@param id string
function check.begin_for_container(id)
  local task = records.find(id)
  if task and task.counts and not task.extra.held_by and child_standings.awaits_check(task) then check.begin(task) end
end

---@param checker Task
---@return string? problem
local function problem_found_by(checker)
  if checker.state == 'completed' then
    return hashes.get('result', checker.id) == 'false' and 'The check returned false.' or nil
  end
  return checker.state == 'failed' and hashes.get('error', checker.id) or 'The check was ' .. checker.state .. '.'
end

---@param id string the check's own
---@param directory string in which it ran
function check.conclude(id, directory)
  local checker = records.find(id)
  local task = checker and states.has_ended[checker.state] and records.find(checker.extra.checks)
  if not (checker and task) then return end
  local finding = { started = checker.started, directory = directory, problem = problem_found_by(checker) }
  holds.release(task)
  gate.apply(task, 'judge_by_check', gate.ENGINE, finding)
end

---@type Hold
check.hold = {
  name = 'check',
  option = 'check',
  place = function() return nil end, -- it holds nothing back from starting
  release = function(task)
    local checker = records.find(task.extra.check_task)
    task.extra.check_task = nil
    if checker then delete.erase_one(checker, true) end
  end,
  explain = function(task)
    return 'its work is being checked by "'
      .. task.extra.check
      .. '". If that fails, it is offered again with feedback.'
  end,
}

---@type Follower
check.follower = {
  options = { 'check', 'checks' },
  after = function(task, event, _, actor)
    if task.extra.checks then
      if states.has_ended[task.state] and event ~= 'fate' then
        continuations.at_close('act', check.conclude, task.id, task.directory)
      end
    elseif task.counts then
      if event == 'settle' and not task.extra.held_by and child_standings.awaits_check(task) then
        continuations.at_close('act', check.begin_for_container, task.id)
      end
    elseif event == 'succeed' then
      check.begin(task, actor.checkout)
    end
  end,
}

return check
