-- Turns the state or the verdict that a caller asks for into events.
local blockers = require('model.blockers')
local call = require('runtime.call')
local container_counts = require('model.container_counts')
local containers = require('model.containers')
local fates = require('model.fates')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local records = require('model.records')
local cancel_and_retry = require('model.cancel_and_retry')
local skipping = require('model.skipping')
local states = require('model.states')

local requested_moves = {}

---@param task Task
---@param problem string what follows its name
local function refuse(task, problem) call.refuse('conflict', message_names.of(task) .. problem) end

---@param task Task
---@param advice string
local function refuse_container(task, advice)
  refuse(task, ' is a container, whose state follows its subtasks. ' .. advice)
end

---@param task Task
---@param actor Actor
---@param verdict 'verified'|'failed'
---@param rejection {notes?: string, retry?: boolean}
local function judge(task, actor, verdict, rejection)
  if rejection.retry and (task.counts or task.extra.signal) then
    refuse(task, ' has no work of its own to do again. Reject it without a retry, and reset or add what is needed.')
  end
  gate.apply(task, verdict == 'failed' and 'reject' or 'verify', actor, rejection)
  hashes.set('verdict_by', task.id, cjson.encode({ by = actor.name, via = actor.via, at = call.now }))
  records.announce(task)
end

---Brings finished work in line with its verification method, after that or its verdict has changed.
---@param task Task
---@param actor Actor
function requested_moves.review(task, actor)
  if task.counts then
    container_counts.recount(task)
  elseif task.state == 'completed' and task.extra.verify and not task.extra.verdict then
    gate.apply(task, 'doubt', actor)
  elseif task.state == 'verifying' and not task.extra.verify then
    gate.apply(task, 'waive', actor)
  end
end

---@param task Task
---@param actor Actor
---@param verdict 'pending'|'verified'|'failed'
---@param rejection {notes?: string, retry?: boolean}
function requested_moves.verdict(task, actor, verdict, rejection)
  if not task.extra.verify then refuse(task, ' has no verification method, so it takes no verdict. Set one first.') end
  if verdict == task.extra.verdict and not rejection.retry then return end
  if task.state == 'completed' then
    task.extra.verdict = nil
    hashes.set('verdict_by', task.id, false)
    records.announce(task)
    requested_moves.review(task, actor)
    gate.settle(task.id)
  elseif task.state ~= 'verifying' and verdict ~= 'pending' then
    local advice = task.state == 'failed' and 'Retry it first.' or 'Complete it first.'
    refuse(task, ' is ' .. task.state .. ', and a verdict is for finished work. ' .. advice)
  end
  if verdict ~= 'pending' then
    judge(task, actor, verdict --[[@as 'verified'|'failed']], rejection)
  end
end

---By the state that is asked for. `reopened` and `retried` are narrower forms of `pending`.
---@type table<string, fun(task: Task, actor: Actor, args: table)>
local to = {}

function to.running(task, actor)
  if task.counts then refuse_container(task, 'Start one of those.') end
  if task.state == 'running' and actor.token then return end
  if task.state == 'running' then gate.require_unheld(task, 'start') end
  if task.state == 'running' then refuse(task, ' is already running for ' .. task.holder .. '. Take another task.') end
  gate.apply(task, 'start', actor, '')
end

---@param container Task
---@param args table
local function complete_by_hand(container, args)
  gate.require_unheld(container, 'be completed')
  local counts = container.counts --[[@as Counts]]
  if
    containers.size(container) > counts.completed + counts.cancelled + counts.skipped
    or states.has_ended[container.state]
    or counts.cancelled > 0 and not container.extra.reopened
    or args.result
  then
    local open, is_cut = blockers.open_children(container, blockers.SAMPLE)
    refuse_container(
      container,
      open[1] and 'It waits for ' .. blockers.listed(open, is_cut) .. '.' or 'It is ' .. container.state .. '.'
    )
  end
  container.extra.closed, container.extra.reopened = true, nil
  records.touch(container)
  container_counts.recount(container)
end

function to.completed(task, actor, args)
  if task.state == 'completed' and not args.result then return end
  if task.state == 'verifying' then refuse(task, ' is done and awaits a verdict. Verify it to complete it.') end
  if task.counts then
    complete_by_hand(task, args)
  elseif task.extra.held_by == 'signal' then
    gate.apply(task, 'receive', gate.ENGINE, { by = actor.name, payload = args.result })
  else
    if task.extra.held_by then gate.require_unheld(task, 'be completed') end
    if task.extra.questions and not states.has_ended[task.state] then
      refuse(
        task,
        " can't be completed while a question that it asked is open. Wait for the answer, or cancel the question."
      )
    end
    gate.apply(task, 'succeed', actor, args.result)
  end
end

function to.failed(task, actor, args)
  if task.extra.asked_by then
    call.refuse('conflict', message_names.of(task) .. " is a question, so it can't fail. Answer, skip or cancel it.")
  end
  if task.state == 'verifying' then return judge(task, actor, 'failed', { notes = args.error }) end
  if task.counts then refuse_container(task, 'Fail one of those, or cancel it.') end
  if task.extra.held_by == 'signal' then
    return gate.apply(task, 'expire', gate.ENGINE, args.error or 'No reason was given.')
  end
  if task.extra.held_by then gate.require_unheld(task, 'fail') end
  gate.apply(task, 'fail', actor, { error = args.error or 'No reason was given.', retry = false, result = args.result })
end

function to.cancelled(task)
  if fates.releases(task) or task.state == 'skipped' or task.state == 'failed' and not task.counts then
    gate.refuse_move(task, 'cancelled')
  end
  cancel_and_retry.cancel(task, not task.extra.cancelled)
end

function to.skipped(task, actor, args) skipping.on_request(task, actor, args.note) end

function to.pending(task, actor, args)
  if task.state == 'verifying' then gate.refuse_move(task, args.state) end
  if task.extra.by_rule then
    refuse(task, ' was skipped because of how its dependencies ended. Retry those instead.')
  end
  if task.counts and task.state == 'completed' then
    -- It stays open until it gains a subtask or is completed by hand. Otherwise it would complete again at once.
    task.extra.reopened, task.extra.closed = true, nil
    records.touch(task)
    container_counts.recount(task)
  elseif task.counts then
    cancel_and_retry.retry(task)
  elseif task.state == 'running' then
    if task.extra.held_by then gate.require_unheld(task, 'be given back') end
    gate.apply(task, 'release', actor, 'released')
  elseif states.has_ended[task.state] then
    cancel_and_retry.reopen(task)
  end
end

function to.ready(task, actor, args)
  if task.state == 'scheduled' then return gate.apply(task, 'come_due', actor) end
  if task.state == 'pending' then gate.require_unheld(task, 'be ready') end
  to.pending(task, actor, args)
end

function to.reopened(task, actor, args)
  if task.state == 'completed' then to.pending(task, actor, args) end
end

function to.retried(task, actor, args)
  if task.state == 'scheduled' then return gate.apply(task, 'come_due', actor) end
  if
    not (states.is_stopped[task.state] or task.state == 'skipped' or task.counts and not states.has_result[task.state])
  then
    refuse(
      task,
      ' is '
        .. task.state
        .. ', so there is nothing to retry. Reset it to start it again, with resetTaskExecution or `taskloom retry --reset`.'
    )
  end
  to.pending(task, actor, args)
end

---@param task Task
---@param actor Actor
---@param args table state, and any of result and error
function requested_moves.state(task, actor, args) to[args.state](task, actor, args) end

return requested_moves
